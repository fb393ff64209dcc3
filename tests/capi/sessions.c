// Runs sessions: with variables, with each mix of options and metadata, and on a saved model.

#include <sys/stat.h>

#include "graph_kit.h"

static void run_target(TF_Session* session, TF_Output target, TF_Output x, TF_Tensor* value) {
  const TF_Operation* oper = target.oper;
  TF_SessionRun(session, NULL, &x, &value, value != NULL, NULL, NULL, 0, &oper, 1, NULL, status);
}

static void variables(void) {
  int64_t length = 2;
  TF_OperationDescription* desc = TF_NewOperation(graph, "VariableV2", "v");
  TF_SetAttrType(desc, "dtype", TF_FLOAT);
  TF_SetAttrShape(desc, "shape", &length, 1);
  TF_Output v = finish(desc), x = named("x"), rate = constant("rate", -1, 0.25f);
  TF_Output assign = binary("Assign", "assign", v, x), loss = unary("Square", "loss", v);
  TF_Output slope = binary("AddV2", "slope", v, v);
  desc = reading("ApplyGradientDescent", "step", v);
  TF_AddInput(desc, rate);
  TF_AddInput(desc, slope);
  TF_Output step = finish(desc);
  TF_Session *session = new_session(), *other = new_session();
  TF_Tensor* start = floats(2, 4);
  run_target(session, assign, x, start);
  TF_DeleteTensor(start);
  for (int i = 0; i < 2; i++) run_target(session, step, x, NULL);
  show_run("trained", session, v, x, NULL);
  show_run("in another session", other, loss, x, NULL);
  show_run("added later", session, unary("Neg", "later", v), x, NULL);
  TF_DeleteSession(session, status);
  TF_DeleteSession(other, status);
}

static void options_and_metadata(TF_Session* session) {
  TF_Output x = named("x"), y = named("product");
  TF_Tensor *value = floats(2, 1), *result;
  TF_Buffer* options[] = {NULL, TF_CreateRunOptions(0), TF_CreateRunOptions(1)};
  for (int i = 0; i < 6; i++) {
    TF_Buffer* metadata = i % 2 ? TF_NewBuffer() : NULL;
    TF_Buffer* chosen = options[i / 2];
    TF_SessionRun(session, chosen, &x, &value, 1, &y, &result, 1, NULL, 0, metadata, status);
    if (metadata) look_in("metadata", &metadata, "product");
    show_tensor("product", result);
    TF_DeleteBuffer(metadata);
  }
  TF_Buffer* damaged = TF_NewBufferFromString("\xff", 1);
  TF_SessionRun(session, damaged, &x, &value, 1, &y, &result, 1, NULL, 0, NULL, status);
  show_tensor("damaged options", result);
  TF_Output twice[] = {x, x};
  TF_Tensor* values[] = {value, value};
  TF_SessionRun(session, NULL, twice, values, 2, &y, &result, 1, NULL, 0, NULL, status);
  show_tensor("fed twice", result);
  TF_SessionRun(session, NULL, NULL, NULL, 0, NULL, NULL, 0, NULL, 0, NULL, status);
  report("nothing to do");
  TF_DeleteTensor(value);
  TF_DeleteBuffer(damaged);
  for (int i = 0; i < 3; i++) TF_DeleteBuffer(options[i]);
}

static void running(void) {
  TF_Output x = placeholder("x", TF_FLOAT, 2), y = binary("Mul", "product", x, constant("c", 2, 3));
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_SetTarget(options, "");
  TF_SetConfig(options, "\xff", 1, status);
  report("damaged config");
  TF_Buffer* config = TF_CreateConfig(0, 1, 2);
  TF_SetConfig(options, config->data, config->length, status);
  TF_DeleteBuffer(config);
  TF_Session* session = TF_NewSession(graph, options, status);
  TF_DeleteSessionOptions(options);
  TF_DeviceList* devices = TF_SessionListDevices(session, status);
  printf("%d devices, %s, memory %d, distinct %d\n", TF_DeviceListCount(devices),
         TF_DeviceListName(devices, 1, status), TF_DeviceListMemoryBytes(devices, 0, status) > 0,
         TF_DeviceListIncarnation(devices, 0, status) !=
             TF_DeviceListIncarnation(devices, 1, status));
  TF_DeleteDeviceList(devices);
  int64_t length = 2;
  show_run("no feed", session, y, x, NULL);
  show_run("wrong type", session, y, x, TF_AllocateTensor(TF_INT32, &length, 1, 8));
  show_run("wrong shape", session, y, x, floats(3, 0));
  show_run("fed constant", session, unary("Neg", "minus", named("c")), named("c"), floats(2, 8));
  options_and_metadata(session);
  TF_CloseSession(session, status);
  show_run("closed", session, y, x, floats(2, 0));
  TF_DeleteSession(session, status);
}

// Writes SavedModel { meta_graphs { meta_info_def { tags: "serve" } graph_def { ... } } }.
static void save(void) {
  TF_Buffer* graph_def = TF_NewBuffer();
  TF_GraphToGraphDef(graph, graph_def, status);
  int inner = graph_def->length, outer = inner + 12;
  mkdir("model", 0700);
  FILE* file = fopen("model/saved_model.pb", "wb");
  fprintf(file, "\x12%c%c\x0a\x07\x22\x05serve", outer % 128 + 128, outer / 128);
  fprintf(file, "\x12%c%c", inner % 128 + 128, inner / 128);
  fwrite(graph_def->data, 1, inner, file);
  fclose(file);
  TF_DeleteBuffer(graph_def);
}

static TF_Session* load(const char* folder, const char* tag, TF_Buffer* meta_graph) {
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_Session* session =
      TF_LoadSessionFromSavedModel(options, NULL, folder, &tag, 1, graph, meta_graph, status);
  TF_DeleteSessionOptions(options);
  return session;
}

static void loading(void) {
  TF_Buffer* meta_graph = TF_NewBuffer();
  load("absent", "serve", NULL);
  report("no model");
  load("model", "train", NULL);
  report("other tags");
  TF_Session* session = load("model", "serve", meta_graph);
  look_in("MetaGraphDef", &meta_graph, "serve");
  TF_DeleteBuffer(meta_graph);
  load("model", "serve", NULL);
  report("the graph is not empty");
  TF_Output x = named("x"), y = named("product");
  TF_DeleteGraph(graph);
  show_run("served", session, y, x, floats(2, 5));
  TF_DeleteSession(session, status);
}

int main(void) {
  begin(1);
  graph = TF_NewGraph();
  running();
  save();
  variables();
  TF_DeleteGraph(graph);
  graph = TF_NewGraph();
  loading();
  return end();
}
