// What the clients of graphs and sessions share. It is both C and C++.

#include "basics.h"

static TF_Graph* graph;

static inline TF_Output out(TF_Operation* oper, int index) {
  TF_Output output = {oper, index};
  return output;
}

static inline TF_Input in(TF_Operation* oper, int index) {
  TF_Input input = {oper, index};
  return input;
}

static inline TF_Output named(const char* name) {
  return out(TF_GraphOperationByName(graph, name), 0);
}

static inline TF_Output finish(TF_OperationDescription* desc) {
  return out(TF_FinishOperation(desc, status), 0);
}

// Floats that count up from `first`. A negative length makes a scalar.
static inline TF_Tensor* floats(int64_t length, float first) {
  int count = length < 0 ? 1 : length;
  TF_Tensor* tensor = TF_AllocateTensor(TF_FLOAT, &length, length >= 0, count * sizeof(float));
  for (int i = 0; i < count; i++) ((float*)TF_TensorData(tensor))[i] = first + i;
  return tensor;
}

static inline TF_Output constant(const char* name, int64_t length, float first) {
  TF_Tensor* value = floats(length, first);
  TF_OperationDescription* desc = TF_NewOperation(graph, "Const", name);
  TF_SetAttrType(desc, "dtype", TF_FLOAT);
  TF_SetAttrTensor(desc, "value", value, status);
  TF_DeleteTensor(value);
  return finish(desc);
}

// A vector. With a negative length, nothing is known of the shape.
static inline TF_Output placeholder(const char* name, TF_DataType type, int64_t length) {
  TF_OperationDescription* desc = TF_NewOperation(graph, "Placeholder", name);
  TF_SetAttrType(desc, "dtype", type);
  if (length >= 0) TF_SetAttrShape(desc, "shape", &length, 1);
  return finish(desc);
}

static inline TF_OperationDescription* reading(const char* op, const char* name, TF_Output x) {
  TF_OperationDescription* desc = TF_NewOperation(graph, op, name);
  TF_AddInput(desc, x);
  return desc;
}

static inline TF_Output unary(const char* op, const char* name, TF_Output x) {
  return finish(reading(op, name, x));
}

static inline TF_Output binary(const char* op, const char* name, TF_Output x, TF_Output y) {
  TF_OperationDescription* desc = reading(op, name, x);
  TF_AddInput(desc, y);
  return finish(desc);
}

static inline TF_Output doubled_three_times(TF_Output x) {
  TF_Graph* outer = graph;
  TF_Output starts[] = {constant("zero", -1, 0), x}, last[2];
  TF_WhileParams params = TF_NewWhile(graph, starts, 2, status);
  graph = params.cond_graph;
  params.cond_output = binary("Less", "less", params.cond_inputs[0], constant("limit", -1, 3));
  graph = params.body_graph;
  params.body_outputs[0] = binary("AddV2", "next", params.body_inputs[0], constant("one", -1, 1));
  params.body_outputs[1] = binary("AddV2", "twice", params.body_inputs[1], params.body_inputs[1]);
  params.name = "loop";
  graph = outer;
  TF_FinishWhile(&params, status, last);
  return last[1];
}

static inline TF_Session* new_session(void) {
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_Session* session = TF_NewSession(graph, options, status);
  TF_DeleteSessionOptions(options);
  return session;
}

// Prints and deletes a tensor, or else prints the code of the failure.
static inline void show_tensor(const char* label, TF_Tensor* tensor) {
  TFE_TensorHandle* handle = tensor ? TFE_NewTensorHandle(tensor, status) : NULL;
  show(label, handle);
  if (handle) TFE_DeleteTensorHandle(handle);
  TF_DeleteTensor(tensor);
}

// Feeds `x` a value, which it deletes, if there is one.
static inline void show_run(const char* label, TF_Session* session, TF_Output y, TF_Output x,
                            TF_Tensor* value) {
  TF_Tensor* result = NULL;
  TF_SessionRun(session, NULL, &x, &value, value != NULL, &y, &result, 1, NULL, 0, NULL, status);
  show_tensor(label, result);
  TF_DeleteTensor(value);
}

// The same, in a session of its own.
static inline void evaluate(const char* label, TF_Output y, TF_Output x, TF_Tensor* value) {
  if (TF_GetCode(status) != TF_OK) {
    report(label);
    return;
  }
  TF_Session* session = new_session();
  show_run(label, session, y, x, value);
  TF_DeleteSession(session, status);
}

static inline bool holds(const void* data, size_t length, const char* text) {
  for (size_t i = 0; i + strlen(text) <= length; i++)
    if (!memcmp((const char*)data + i, text, strlen(text))) return true;
  return false;
}

// Says whether the buffer has this text in it, and replaces it with an empty one.
static inline void look_in(const char* label, TF_Buffer** buffer, const char* text) {
  bool found = holds((*buffer)->data, (*buffer)->length, text);
  printf("%s: code %d, %s\n", label, TF_GetCode(status), found ? "found" : "not found");
  TF_DeleteBuffer(*buffer);
  *buffer = TF_NewBuffer();
}
