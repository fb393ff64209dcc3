// Runs loops and gradients that TensorFlow's C library cannot, so it is tapeflow only.

#include "graph_kit.h"

static TF_Output slope_of(TF_Output y, TF_Output x) {
  TF_Output slope = {NULL, 0};
  TF_AddGradients(graph, &y, 1, &x, 1, NULL, status, &slope);
  return slope;
}

// Returns a function that applies an op to its two inputs, or to its one input twice.
static TF_Function* function_of(const char* name, const char* op, int count) {
  TF_Graph* outer = graph;
  graph = TF_NewGraph();
  TF_Output inputs[2];
  for (int i = 0; i < count; i++) inputs[i] = placeholder(i ? "b" : "a", TF_FLOAT, -1);
  TF_Output y = binary(op, "y", inputs[0], inputs[count - 1]);
  TF_Function* function =
      TF_GraphToFunction(graph, name, 0, -1, NULL, count, inputs, 1, &y, NULL, NULL, NULL, status);
  TF_DeleteGraph(graph);
  graph = outer;
  return function;
}

int main(void) {
  begin(1);
  graph = TF_NewGraph();
  TF_Output x = placeholder("x", TF_FLOAT, 3);
  TF_Output cube = binary("Mul", "cube", unary("Square", "square", x), x);
  evaluate("second derivative", slope_of(slope_of(cube, x), x), x, floats(3, 1));

  TF_Function* functions[] = {function_of("own", "Mul", 1), function_of("paired", "Mul", 1),
                              function_of("x_minus_dy", "Sub", 2)};
  TF_GraphCopyFunction(graph, functions[0], NULL, status);
  TF_GraphCopyFunction(graph, functions[1], functions[2], status);
  evaluate("through a call", slope_of(unary("own", "call", x), x), x, floats(3, 1));
  evaluate("by its pair", slope_of(unary("paired", "other", x), x), x, floats(3, 1));
  TF_GraphCopyFunction(graph, functions[1], functions[0], status);
  report("a second pair");
  for (int i = 0; i < 3; i++) TF_DeleteFunction(functions[i]);

  TF_OperationDescription* desc = TF_NewOperation(graph, "VariableV2", "v");
  TF_SetAttrType(desc, "dtype", TF_FLOAT);
  TF_SetAttrShape(desc, "shape", NULL, 0);
  TF_Output v = finish(desc), slope = slope_of(unary("Square", "loss", v), v);
  TF_Session* session = new_session();
  show_run("assigned", session, binary("Assign", "set", v, constant("c", -1, 5)), x, NULL);
  show_run("for a variable", session, slope, x, NULL);
  TF_DeleteSession(session, status);

  TF_Output last = doubled_three_times(x);
  evaluate("a loop", last, x, floats(3, 1));
  evaluate("through a loop", slope_of(last, x), x, floats(3, 1));

  // A function keeps the loop's own functions.
  TF_DeleteGraph(graph);
  graph = TF_NewGraph();
  x = placeholder("x", TF_FLOAT, 3);
  slope = slope_of(unary("Square", "square", doubled_three_times(x)), x);
  TF_Function* function =
      TF_GraphToFunction(graph, "slope", 0, -1, NULL, 1, &x, 1, &slope, NULL, NULL, NULL, status);
  TF_DeleteGraph(graph);
  TFE_ContextAddFunction(ctx, function, status);
  TF_DeleteFunction(function);
  show("in a context", run(op_on("slope", counting(3), NULL)));
  return end();
}
