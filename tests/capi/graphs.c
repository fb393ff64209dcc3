// Builds a graph, reads it back, changes it, and adds its gradients and a loop.

#include "graph_kit.h"

static TF_Buffer* buffer;

static void show_shape(const char* label, TF_Output x) {
  int64_t dims[4];
  int rank = TF_GraphGetTensorNumDims(graph, x, status);
  printf("%s: rank %d", label, rank);
  if (rank > 0) TF_GraphGetTensorShape(graph, x, dims, rank, status);
  for (int i = 0; i < rank; i++) printf(" %d", (int)dims[i]);
  printf("\n");
}

static void edges(void) {
  TF_Output x = placeholder("x", TF_FLOAT, 3), c = constant("c", 3, 1), terms[] = {x, c, x};
  TF_Operation* idle = finish(TF_NewOperation(graph, "NoOp", "idle")).oper;
  TF_OperationDescription* desc = TF_NewOperationLocked(graph, "AddN", "sum");
  TF_AddInputList(desc, terms, 3);
  TF_AddControlInput(desc, idle);
  TF_SetDevice(desc, "/cpu:0");
  TF_ColocateWith(desc, c.oper);
  TF_Operation *sum = TF_FinishOperationLocked(desc, status), *found[2];
  printf("%s is %s on %s\n", TF_OperationName(sum), TF_OperationOpType(sum),
         TF_OperationDevice(sum));
  printf("inputs %d, outputs %d, types %d %d\n", TF_OperationNumInputs(sum),
         TF_OperationNumOutputs(sum), TF_OperationInputType(in(sum, 1)),
         TF_OperationOutputType(out(sum, 0)));
  printf("lengths %d %d\n", TF_OperationInputListLength(sum, "inputs", status),
         TF_OperationOutputListLength(sum, "sum", status));
  TF_OperationInputListLength(sum, "absent", status);
  report("no such input");
  TF_Output sources[3];
  TF_OperationAllInputs(sum, sources, 3);
  printf("reads %s, %s\n", TF_OperationName(TF_OperationInput(in(sum, 1)).oper),
         TF_OperationName(sources[2].oper));
  TF_Input readers[2];
  int count = TF_OperationOutputConsumers(x, readers, 2);
  printf("consumers %d %d, at %d\n", TF_OperationOutputNumConsumers(x), count,
         readers[0].index + readers[1].index);
  count = TF_OperationGetControlInputs(sum, found, 2);
  printf("waits for %d %d %s\n", TF_OperationNumControlInputs(sum), count,
         TF_OperationName(found[0]));
  count = TF_OperationGetControlOutputs(idle, found, 2);
  printf("awaited by %d %d %s\n", TF_OperationNumControlOutputs(idle), count,
         TF_OperationName(found[0]));
  size_t position = 0;
  for (TF_Operation* oper; (oper = TF_GraphNextOperation(graph, &position));)
    printf("%s ", TF_OperationName(oper));
  printf("and absent %d\n", TF_GraphOperationByName(graph, "absent") != NULL);
  TF_OperationToNodeDef(sum, buffer, status);
  look_in("NodeDef", &buffer, "loc:@c");
  TF_GraphToGraphDef(graph, buffer, status);
  look_in("GraphDef", &buffer, "^idle");
  TF_GraphVersions(graph, buffer, status);
  look_in("versions", &buffer, "\x08");
  TF_GraphGetOpDef(graph, "MatMul", buffer, status);
  look_in("OpDef", &buffer, "transpose_a");
  TF_GraphGetOpDef(graph, "Absent", buffer, status);
  report("no OpDef");
  TF_Buffer* ops = TF_GetAllOpList();
  look_in("all ops", &ops, "PlaceholderWithDefault");
  TF_DeleteBuffer(ops);
  size_t length;
  const char* text = TF_GraphDebugString(graph, &length);
  printf("debug string %d %d\n", strlen(text) == length, holds(text, length, "AddN"));
  free((void*)text);
  evaluate("sum", out(sum, 0), x, floats(3, 10));
}

static void refusals(void) {
  TF_Output x = named("x");
  unary("Absent", "a", x);
  report("unknown op");
  unary("Neg", "x", x);
  report("name in use");
  unary("AddV2", "a", x);
  report("too few inputs");
  unary("AddN", "a", x);
  report("not a list");
  binary("AddV2", "a", x, placeholder("int", TF_INT32, 3));
  report("mixed types");
  binary("AddV2", "a", x, constant("pair", 2, 0));
  report("mixed shapes");
  unary("Cast", "a", x);
  report("missing attribute");
  TF_OperationDescription* desc = reading("LeakyRelu", "a", x);
  TF_SetAttrInt(desc, "alpha", 1);
  finish(desc);
  report("attribute of another type");
  evaluate("the name is still free", unary("Neg", "a", x), x, floats(3, 1));
}

static void try_constant(const char* label, TF_Output x) {
  TF_Tensor* value = NULL;
  printf("%d ", TF_TryEvaluateConstant(graph, x, &value, status));
  show_tensor(label, value);
}

static void shapes(void) {
  TF_Output any = placeholder("any", TF_FLOAT, -1);
  int64_t partial[] = {2, -1}, rest[] = {-1, 3}, other[] = {4, 3};
  show_shape("unknown", any);
  TF_GraphSetTensorShape(graph, any, partial, 2, status);
  show_shape("partial", any);
  TF_GraphSetTensorShape(graph, any, rest, 2, status);
  show_shape("inferred", binary("Mul", "scaled", any, named("c")));
  TF_GraphSetTensorShape(graph, any, other, 2, status);
  report("contradiction");
  TF_GraphGetTensorShape(graph, any, other, 1, status);
  report("wrong rank");
  try_constant("folded", unary("Square", "squares", named("c")));
  try_constant("known shape", unary("Shape", "shape", any));
  try_constant("fed", named("scaled"));
}

static void gradients(void) {
  TF_Output x = named("x"), c = named("c"), sources[] = {x, c}, slopes[2], weighted;
  TF_Output y = binary("Mul", "y", binary("Mul", "xx", x, x), c);
  TF_AddGradients(graph, &y, 1, sources, 2, NULL, status, slopes);
  evaluate("dy/dx", slopes[0], x, floats(3, 1));
  evaluate("dy/dc", slopes[1], x, floats(3, 1));
  TF_AddGradientsWithPrefix(graph, "again", &y, 1, &x, 1, &c, status, &weighted);
  evaluate("weighted", weighted, x, floats(3, 1));
  printf("prefixes %.10s %.6s\n", TF_OperationName(slopes[0].oper),
         TF_OperationName(weighted.oper));
  TF_AddGradientsWithPrefix(graph, "again", &y, 1, &x, 1, NULL, status, &weighted);
  report("prefix in use");
  TF_AddGradients(graph, &c, 1, &x, 1, NULL, status, &weighted);
  report("unconnected");
}

static void loops(void) {
  TF_Output x = named("x"), starts[] = {x, x}, last[2];
  printf("loop of type %d\n", TF_OperationOutputType(doubled_three_times(x)));
  TF_WhileParams unfinished = TF_NewWhile(graph, starts, 2, status);
  TF_FinishWhile(&unfinished, status, last);
  report("no condition");
  TF_WhileParams aborted = TF_NewWhile(graph, starts, 1, status);
  TF_AbortWhile(&aborted);
  TF_NewWhile(graph, NULL, 0, status);
  report("no variables");
}

static void edits(void) {
  TF_Output x = named("x"), leaky = unary("LeakyRelu", "leaky", named("c"));
  TF_UpdateEdge(graph, x, in(leaky.oper, 0), status);
  TF_Buffer* half = TF_NewBufferFromString("\x25\0\0\0\x3f", 5);  // AttrValue { f: 0.5 }
  TF_SetAttr(graph, leaky.oper, "alpha", half, status);
  TF_SetAttr(graph, leaky.oper, "_note", half, status);
  TF_ClearAttr(graph, leaky.oper, "_note", status);
  TF_DeleteBuffer(half);
  evaluate("edited", leaky, x, floats(3, -2));
  try_constant("no longer constant", leaky);
  TF_UpdateEdge(graph, named("pair"), in(leaky.oper, 0), status);
  report("another shape");
  TF_SetRequestedDevice(graph, leaky.oper, "/cpu:0");
  TF_AddOperationControlInput(graph, leaky.oper, named("idle").oper);
  printf("%s, %d attributes, waits for %d", TF_OperationDevice(leaky.oper),
         TF_OperationGetNumAttrs(leaky.oper), TF_OperationNumControlInputs(leaky.oper));
  TF_RemoveAllControlInputs(graph, leaky.oper);
  printf(" and then %d\n", TF_OperationNumControlInputs(leaky.oper));
}

int main(void) {
  begin(1);
  graph = TF_NewGraph();
  buffer = TF_NewBuffer();
  edges();
  refusals();
  shapes();
  gradients();
  loops();
  edits();
  TF_DeleteBuffer(buffer);
  TF_DeleteGraph(graph);
  return end();
}
