// Imports a GraphDef with each option, and damaged ones.

#include "graph_kit.h"

static TF_Buffer* exported;

static int operation_count(void) {
  size_t position = 0;
  int count = 0;
  while (TF_GraphNextOperation(graph, &position)) count++;
  return count;
}

static void import_and_delete(const char* label, TF_Buffer* from, TF_ImportGraphDefOptions* how) {
  int before = operation_count();
  TF_GraphImportGraphDef(graph, from, how, status);
  printf("%d more, ", operation_count() - before);
  report(label);
  TF_DeleteImportGraphDefOptions(how);
}

static TF_ImportGraphDefOptions* under(const char* prefix) {
  TF_ImportGraphDefOptions* options = TF_NewImportGraphDefOptions();
  TF_ImportGraphDefOptionsSetPrefix(options, prefix);
  return options;
}

static void naming(void) {
  import_and_delete("plain", exported, under(""));
  import_and_delete("names in use", exported, under(""));
  TF_ImportGraphDefOptions* options = under("");
  TF_ImportGraphDefOptionsSetUniquifyNames(options, 1);
  import_and_delete("numbered names", exported, options);
  evaluate("y_1", named("y_1"), named("x_1"), floats(2, 1));
  import_and_delete("prefix", exported, under("p"));
  options = under("p");
  TF_ImportGraphDefOptionsSetUniquifyPrefix(options, 1);
  TF_ImportGraphDefOptionsSetDefaultDevice(options, "/cpu:0");
  import_and_delete("numbered prefix", exported, options);
  printf("device %s\n", TF_OperationDevice(named("p_1/y").oper));
}

static void joining(void) {
  TF_ImportGraphDefOptions* options = under("joined");
  TF_ImportGraphDefOptionsAddInputMapping(options, "x", 0, named("y"));
  TF_ImportGraphDefOptionsAddInputMapping(options, "absent", 2, named("y"));
  TF_ImportGraphDefOptionsRemapControlDependency(options, "idle", named("p/idle").oper);
  TF_ImportGraphDefOptionsAddReturnOutput(options, "y", 0);
  TF_ImportGraphDefOptionsAddReturnOutput(options, "x", 0);
  TF_ImportGraphDefOptionsAddReturnOperation(options, "gain");
  printf("asks for %d and %d\n", TF_ImportGraphDefOptionsNumReturnOutputs(options),
         TF_ImportGraphDefOptionsNumReturnOperations(options));
  TF_ImportGraphDefResults* results =
      TF_GraphImportGraphDefWithResults(graph, exported, options, status);
  int counts[3], *indices;
  TF_Output* outputs;
  TF_Operation **opers, *awaited;
  const char** missing;
  TF_ImportGraphDefResultsReturnOutputs(results, counts, &outputs);
  TF_ImportGraphDefResultsReturnOperations(results, counts + 1, &opers);
  TF_ImportGraphDefResultsMissingUnusedInputMappings(results, counts + 2, &missing, &indices);
  TF_OperationGetControlInputs(outputs[0].oper, &awaited, 1);
  printf("%d: %s %s, %d: %s, %d: %s:%d, after %s\n", counts[0], TF_OperationName(outputs[0].oper),
         TF_OperationName(outputs[1].oper), counts[1], TF_OperationName(opers[0]), counts[2],
         missing[0], indices[0], TF_OperationName(awaited));
  evaluate("twice through", outputs[0], named("x"), floats(2, 1));
  TF_DeleteImportGraphDefResults(results);
  TF_DeleteImportGraphDefOptions(options);

  TF_Output gain;
  options = under("later");
  TF_ImportGraphDefOptionsAddControlDependency(options, named("idle").oper);
  TF_ImportGraphDefOptionsAddReturnOutput(options, "gain", 0);
  TF_GraphImportGraphDefWithReturnOutputs(graph, exported, options, &gain, 2, status);
  report("wrong count");
  TF_GraphImportGraphDefWithReturnOutputs(graph, exported, options, &gain, 1, status);
  printf("%s waits for %d\n", TF_OperationName(gain.oper), TF_OperationNumControlInputs(gain.oper));
  TF_DeleteImportGraphDefOptions(options);
}

// Imports a copy in which the last occurrence of some bytes is replaced.
static void damage(const char* label, const char* old_bytes, const char* new_bytes) {
  TF_Buffer* copy = TF_NewBufferFromString(exported->data, exported->length);
  char* place = (char*)copy->data + copy->length - strlen(old_bytes);
  while (memcmp(place, old_bytes, strlen(old_bytes))) place--;
  memcpy(place, new_bytes, strlen(old_bytes));
  import_and_delete(label, copy, under("damaged"));
  TF_DeleteBuffer(copy);
}

static void refusals(void) {
  damage("not a message", "\x12\x03Mul", "\x12\x7fMul");
  damage("unknown op", "Mul", "Mux");
  damage("too many inputs", "Mul", "Neg");
  damage("absent input", "gain", "loss");
  damage("absent output", "gain", "x:07");
  damage("wrong type", "T\x12\x02\x30\x01", "T\x12\x02\x30\x03");
  damage("missing attribute", "value", "_alue");
  TF_ImportGraphDefOptions* options = under("damaged");
  TF_ImportGraphDefOptionsAddInputMapping(options, "x", 0, placeholder("int", TF_INT32, 2));
  import_and_delete("mapping of another type", exported, options);
  import_and_delete("bad prefix", exported, under("a b"));
  import_and_delete("intact", exported, under("damaged"));
  evaluate("still usable", named("damaged/y"), named("damaged/x"), floats(2, 1));
}

int main(void) {
  begin(1);
  graph = TF_NewGraph();
  TF_Operation* idle = finish(TF_NewOperation(graph, "NoOp", "idle")).oper;
  TF_Output x = placeholder("x", TF_FLOAT, 2), gain = constant("gain", 2, 3);
  TF_OperationDescription* desc = reading("Mul", "y", x);
  TF_AddInput(desc, gain);
  TF_AddControlInput(desc, idle);
  finish(desc);
  TF_GraphToGraphDef(graph, exported = TF_NewBuffer(), status);
  TF_DeleteGraph(graph);

  graph = TF_NewGraph();
  naming();
  joining();
  refusals();
  TF_DeleteBuffer(exported);
  TF_DeleteGraph(graph);
  return end();
}
