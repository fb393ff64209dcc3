// Server definitions, tapeflow only.
// The arguments are two Dask workers' addresses, and one where nothing listens.
#include "basics.h"

#define TASK(index) "/job:worker/replica:0/task:" #index

// The client is task 0. The second address may be null.
static TF_Buffer* definition(const char* one, const char* two) {
  char more[200] = "", text[600];
  if (two) snprintf(more, sizeof more, "tasks { key: 2 value: '%s' }", two);
  snprintf(text, sizeof text,
           "cluster { job { name: 'worker' tasks { key: 0 value: 'unused' }"
           " tasks { key: 1 value: '%s' } %s } } job_name: 'worker' protocol: 'grpc'",
           one, more);
  return TFE_GetServerDef(text, status);
}

static void update(const char* label, const char* one, const char* two) {
  TF_Buffer* server = definition(one, two);
  TFE_ContextUpdateServerDef(ctx, 60, server->data, server->length, status);
  report(label);
  TF_DeleteBuffer(server);
}

static void list_devices(void) {
  TF_DeviceList* devices = TFE_ContextListDevices(ctx, status);
  for (int i = 0; i < TF_DeviceListCount(devices); i++)
    printf("  %s\n", TF_DeviceListName(devices, i, status));
  TF_DeleteDeviceList(devices);
}

static TFE_TensorHandle* run_on(const char* device, TFE_Op* op) {
  TFE_OpSetDevice(op, device, status);
  return run(op);
}

static TFE_TensorHandle* named_variable(void) {
  TFE_Op* op = TFE_NewOp(ctx, "VarHandleOp", status);
  TFE_OpSetAttrType(op, "dtype", TF_FLOAT);
  TFE_OpSetAttrShape(op, "shape", NULL, 0, status);
  TFE_OpSetAttrString(op, "shared_name", "from C", 6);
  return run_on(TASK(1), op);
}

static void show_named_variable(const char* label) {
  TFE_Op* op = op_on("ReadVariableOp", named_variable(), NULL);
  TFE_OpSetAttrType(op, "dtype", TF_FLOAT);
  show(label, run(op));
}

static void check_alive(const char* task) {
  printf("%s is alive: %d", task, TFE_ContextCheckAlive(ctx, task, status));
  report("");
}

int main(int count, char** arguments) {
  const char *one = arguments[1], *two = arguments[2], *nowhere = arguments[3];
  begin(1);
  update("update before set", one, NULL);
  TF_Buffer *server = definition(one, NULL), *absent = definition(one, nowhere);
  TFE_ContextSetServerDef(ctx, 0, server->data, server->length, status);
  report("set");
  list_devices();
  check_alive(TASK(1));
  check_alive(TASK(2));

  TFE_TensorHandle* x = run_on(TASK(1), op_on("Square", counting(3), NULL));
  printf("on %s\n", TFE_TensorHandleDeviceName(x, status));
  show("square", x);
  show("on the client's own task", run_on(TASK(0), op_on("Neg", x, NULL)));
  TFE_TensorHandle* bad = run_on(TASK(1), op_on("FloorDiv", integer(1), integer(0)));
  TFE_TensorHandleGetStatus(bad, status);
  report("division by zero");

  run(op_on("AssignVariableOp", named_variable(), real(7)));
  TFE_ContextAsyncWait(ctx, status);
  report("assign");
  TFE_Context* first = ctx;
  ctx = new_context(true, 1);
  TFE_ContextSetServerDefWithTimeout(ctx, 60, server->data, server->length, 30000, status, false);
  show_named_variable("another context, which is asynchronous");
  TFE_DeleteContext(ctx);
  ctx = first;

  update("add a task", one, two);
  list_devices();
  TFE_TensorHandle* y = TFE_TensorHandleCopyToDevice(x, ctx, TASK(2), status);
  show("across tasks", run_on(TASK(2), op_on("AddV2", x, y)));

  TFE_ContextUpdateServerDefWithTimeout(ctx, 60, absent->data, absent->length, 200, status);
  report("a worker is absent");
  TFE_ContextSetServerDefWithTimeoutAndRetries(ctx, 60, absent->data, absent->length, 100, 1,
                                               status, false);
  report("and stays so");
  update("one worker for two tasks", one, one);
  update("no port", "127.0.0.1", NULL);
  TFE_ContextSetServerDef(ctx, 0, "\xff", 1, status);
  report("damaged");
  printf("null: %d", !TFE_GetServerDef("cluster {", status));
  report("");
  show("after the failures", y);

  update("remove a task", one, NULL);
  show("its tensor", y);
  show("the other's", x);
  update("change an address", two, NULL);
  show("the replaced task's tensor", x);
  show("the new task", run_on(TASK(1), op_on("Neg", real(1), NULL)));

  TFE_ContextSetServerDefWithTimeout(ctx, 60, server->data, server->length, 30000, status, true);
  show_named_variable("after clearing");
  TFE_InitializeLocalOnlyContext(ctx, 0, NULL, 0, status);
  report("local only");
  list_devices();
  TF_DeleteBuffer(server);
  TF_DeleteBuffer(absent);
  return end();
}
