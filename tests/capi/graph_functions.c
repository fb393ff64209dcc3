// Makes functions of graphs, and calls them from graphs and from an eager context.

#include "graph_kit.h"

static TF_Buffer* buffer;

static TF_Function* whole(const char* name, int count, const TF_Output* inputs, TF_Output result) {
  TF_Function* function = TF_GraphToFunction(graph, name, 0, -1, NULL, count, inputs, 1, &result,
                                             NULL, NULL, NULL, status);
  TF_DeleteGraph(graph);
  graph = TF_NewGraph();
  return function;
}

static TF_Function* cube(void) {
  TF_Output x = placeholder("X", TF_FLOAT, -1);
  return whole("cube", 1, &x, binary("Mul", "x", unary("Square", "square", x), x));
}

static void extracting(void) {
  TF_Output x = placeholder("x", TF_FLOAT, -1), y = unary("Neg", "y", x), z = unary("Abs", "z", y);
  const TF_Operation* body[] = {z.oper};
  const char* names[] = {"size", "size"};
  TF_Function* part = TF_GraphToFunction(graph, "part", 1, 1, body, 1, &y, 1, &z, names, NULL,
                                         "Takes the magnitude.", status);
  printf("named %.5s..., longer %d\n", TF_FunctionName(part), strlen(TF_FunctionName(part)) > 8);
  TF_FunctionToFunctionDef(part, buffer, status);
  look_in("FunctionDef", &buffer, "\x04size\x12\x05z:y:0");
  TF_FunctionSetAttrValueProto(part, "note", "\x12\x02hi", 4, status);
  TF_FunctionGetAttrValueProto(part, "note", buffer, status);
  look_in("attribute", &buffer, "hi");
  TF_FunctionGetAttrValueProto(part, "absent", buffer, status);
  report("absent attribute");
  size_t length;
  char* text = TF_FunctionDebugString(part, &length);
  printf("debug string %d %d\n", strlen(text) == length, holds(text, length, "Abs"));
  free(text);
  TF_DeleteFunction(part);
  TF_Output twice[] = {y, y};
  TF_GraphToFunction(graph, "f", 0, 1, body, 1, &x, 1, &z, NULL, NULL, NULL, status);
  report("input from outside");
  TF_GraphToFunction(graph, "f", 0, 1, body, 1, &y, 1, &x, NULL, NULL, NULL, status);
  report("output from outside");
  TF_GraphToFunction(graph, "f", 0, 1, body, 2, twice, 1, &z, NULL, NULL, NULL, status);
  report("an input twice");
  TF_GraphToFunction(graph, "f", 0, 1, body, 1, &y, 2, twice, names, NULL, NULL, status);
  report("a name twice");
  TF_FunctionImportFunctionDef("\xff\xff", 2, status);
  report("damaged");
  TF_DeleteGraph(graph);
  graph = TF_NewGraph();
}

static void in_graphs(TF_Function* function) {
  TF_Output pair[] = {placeholder("x", TF_FLOAT, -1), placeholder("dy", TF_FLOAT, -1)};
  TF_Function* gradient = whole("not_its_slope", 2, pair, binary("Sub", "dx", pair[1], pair[0]));
  TF_Output x = placeholder("x", TF_FLOAT, -1);
  TF_Function *namesake = whole("cube", 1, &x, x), *copies[3];
  TF_GraphCopyFunction(graph, function, gradient, status);
  TF_GraphCopyFunction(graph, function, NULL, status);
  report("the same again");
  TF_GraphCopyFunction(graph, namesake, NULL, status);
  report("a namesake");
  int count = TF_GraphGetFunctions(graph, copies, 3, status);
  printf("functions %d %d\n", TF_GraphNumFunctions(graph), count);
  for (int i = 0; i < count; i++) TF_DeleteFunction(copies[i]);
  x = placeholder("x", TF_FLOAT, 3);
  TF_Output y = unary("cube", "y", x);
  evaluate("by name", y, x, floats(3, 1));
  TF_DataType type = TF_FLOAT;
  TF_OperationDescription* desc = TF_NewOperation(graph, "PartitionedCall", "call");
  TF_AddInputList(desc, &y, 1);
  TF_SetAttrTypeList(desc, "Tout", &type, 1);
  TF_SetAttrFuncName(desc, "f", "cube", 4);
  evaluate("by attribute", finish(desc), x, floats(3, 1));
  TF_DeleteFunction(gradient);
  TF_DeleteFunction(namesake);
  TF_DeleteGraph(graph);
  graph = TF_NewGraph();
}

static void in_a_context(TF_Function* function) {
  TFE_TensorHandle *x = counting(3), *n = integer(1);
  TFE_ContextAddFunction(ctx, function, status);
  show("eager", run(op_on("cube", x, NULL)));
  show("wrong type", run(op_on("cube", n, NULL)));
  TFE_ContextGetFunctionDef(ctx, "cube", buffer, status);
  TF_Function* copy = TF_FunctionImportFunctionDef(buffer->data, buffer->length, status);
  TF_GraphCopyFunction(graph, copy, NULL, status);
  TF_DeleteFunction(copy);
  look_in("from the context", &buffer, "Square");

  TF_Output input = placeholder("x", TF_FLOAT, -1);
  TF_Function* outer = whole("outer", 1, &input, unary("Neg", "y", unary("cube", "inner", input)));
  TF_FunctionToFunctionDef(outer, buffer, status);
  TF_DeleteFunction(outer);
  TFE_ContextAddFunctionDef(ctx, (const char*)buffer->data, buffer->length, status);
  look_in("added", &buffer, "cube");
  TFE_ContextEnableRunMetadata(ctx);
  show("nested", run(op_on("outer", x, NULL)));
  TFE_ContextExportRunMetadata(ctx, buffer, status);
  look_in("run metadata", &buffer, "CPU:0");
  TFE_ContextDisableRunMetadata(ctx);
  show("again", run(op_on("outer", x, NULL)));
  TFE_ContextExportRunMetadata(ctx, buffer, status);
  look_in("no more", &buffer, "CPU:0");
  TFE_ContextRemoveFunction(ctx, "outer", status);
  TFE_ContextGetFunctionDef(ctx, "outer", buffer, status);
  report("removed");
}

// The function adds to the context's variable of the same name.
static void effects(void) {
  TF_OperationDescription* desc = TF_NewOperation(graph, "VarHandleOp", "v");
  TF_SetAttrType(desc, "dtype", TF_FLOAT);
  TF_SetAttrShape(desc, "shape", NULL, 0);
  TF_SetAttrString(desc, "shared_name", "total", 5);
  TF_Output handle = finish(desc), x = placeholder("x", TF_FLOAT, -1);
  const TF_Operation* update = binary("AssignAddVariableOp", "update", handle, x).oper;
  TF_Function* function = TF_GraphToFunctionWithControlOutputs(
      graph, "accumulate", 0, -1, NULL, 1, &x, 0, NULL, NULL, 1, &update, NULL, NULL, NULL, status);
  TFE_ContextAddFunction(ctx, function, status);
  TF_DeleteFunction(function);
  TFE_Op* op = op_on("VarHandleOp", NULL, NULL);
  TFE_OpSetAttrType(op, "dtype", TF_FLOAT);
  TFE_OpSetAttrShape(op, "shape", NULL, 0, status);
  TFE_OpSetAttrString(op, "shared_name", "total", 5);
  TFE_TensorHandle *variable = run(op), *two = real(2);
  run(op_on("AssignVariableOp", variable, two));
  for (int i = 0; i < 3; i++) run(op_on("accumulate", two, NULL));
  op = op_on("ReadVariableOp", variable, NULL);
  TFE_OpSetAttrType(op, "dtype", TF_FLOAT);
  show("total", run(op));
}

int main(void) {
  begin(1);
  graph = TF_NewGraph();
  buffer = TF_NewBuffer();
  extracting();
  TF_Function* function = cube();
  in_graphs(function);
  in_a_context(function);
  effects();
  TF_DeleteFunction(function);
  TF_DeleteBuffer(buffer);
  TF_DeleteGraph(graph);
  return end();
}
