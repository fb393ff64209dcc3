// Prints the messages for mistakes with graphs and sessions. It is tapeflow only.

#include "graph_kit.h"

static void say(void) { printf("%d %s\n", TF_GetCode(status), TF_Message(status)); }

static void try_run(TF_Session* session, TF_Output y, TF_Output x, TF_Tensor* value, int count) {
  TF_Tensor* result = value;
  TF_SessionRun(session, NULL, &x, &value, count, &y, &result, 1, NULL, 0, NULL, status);
  if (result)
    show_tensor("result", result);
  else
    say();
  TF_DeleteTensor(value);
}

int main(void) {
  begin(1);
  graph = TF_NewGraph();
  TF_Graph* other = graph;
  TF_Output foreign = constant("foreign", 2, 0);
  graph = TF_NewGraph();
  TF_Output x = placeholder("x", TF_FLOAT, 2), y = unary("LeakyRelu", "y", x);
  unary("Neg", "a b", x), say();
  unary("Neg", "z", foreign), say();
  unary("Neg", "z", out(NULL, 0)), say();
  unary("Neg", "z", out(x.oper, 1)), say();
  binary("MatMul", "z", x, x), report("MatMul of vectors");
  TF_FinishOperation(NULL, status), say();
  TF_OperationGetAttrMetadata(NULL, "T", status), say();
  TF_OperationGetAttrFloat(y.oper, "alpha", NULL, status), say();
  TF_GraphImportGraphDef(graph, NULL, NULL, status), say();
  printf("no input: %d\n", TF_OperationInput(in(x.oper, 0)).oper == NULL);

  TF_Session* session = new_session();
  try_run(session, y, x, NULL, 0);
  try_run(session, y, x, NULL, 1);
  try_run(session, y, x, TF_AllocateTensor(TF_INT32, NULL, 0, 4), 1);
  try_run(session, y, x, floats(1, 0), 1);
  try_run(session, foreign, x, NULL, 0);
  try_run(NULL, y, x, NULL, 0);
  try_run(session, y, x, floats(2, -1), 1);
  TF_Buffer* half = TF_NewBufferFromString("\x25\0\0\0\x3f", 5);  // AttrValue { f: 0.5 }
  TF_SetAttr(graph, y.oper, "T", half, status), say();
  TF_SetAttr(graph, y.oper, "alpha", half, status);
  try_run(session, y, x, floats(2, -1), 1);

  const char* handle = NULL;
  TF_SessionPRunSetup(session, &x, 1, &y, 1, NULL, 0, &handle, status), say();
  TF_SessionPRun(session, handle, NULL, NULL, 0, NULL, NULL, 0, NULL, 0, status), say();
  TF_DeletePRunHandle(handle);
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_SetTarget(options, "elsewhere");
  TF_NewSession(graph, options, status), say();

  TF_DeleteSessionOptions(options);
  TF_DeleteBuffer(half);
  TF_DeleteSession(session, status);
  TF_DeleteGraph(graph);
  TF_DeleteGraph(other);
  return end();
}
