// Starts Python on the first call that needs it, unless the process is running it already.

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

PyMODINIT_FUNC PyInit__tapeflow_c(void);

static atomic_bool is_running;
static pthread_once_t start_once = PTHREAD_ONCE_INIT;
static char trouble[1024];  // why Python is not running

static bool start_interpreter(void) {
  // Extension modules look for Python's symbols among the global ones.
  if (!dlopen(TAPEFLOW_LIBPYTHON, RTLD_NOW | RTLD_GLOBAL)) {
    snprintf(trouble, sizeof trouble, "Python cannot be loaded: %s", dlerror());
    return false;
  }
  // An isolated Python leaves the client's signals and locale alone, and ignores PYTHONPATH.
  PyPreConfig preconfig;
  PyPreConfig_InitIsolatedConfig(&preconfig);
  preconfig.utf8_mode = 1;
  // LeakSanitizer cannot see into Python's own arenas, so all that they refer to would seem lost.
  if (dlsym(RTLD_DEFAULT, "__lsan_do_leak_check")) preconfig.allocator = PYMEM_ALLOCATOR_MALLOC;
  PyStatus status = Py_PreInitialize(&preconfig);
  PyConfig config;
  PyConfig_InitIsolatedConfig(&config);
  config.buffered_stdio = 0;  // it is never finalized, so nothing would flush them
  config.user_site_directory = 1;
  if (!PyStatus_Exception(status))
    status = PyConfig_SetBytesString(&config, &config.executable, TAPEFLOW_PYTHON);
  if (!PyStatus_Exception(status)) status = Py_InitializeFromConfig(&config);
  PyConfig_Clear(&config);
  if (PyStatus_Exception(status)) {
    snprintf(trouble, sizeof trouble, "%s cannot start: %s", TAPEFLOW_PYTHON, status.err_msg);
    return false;
  }
  PyObject* root = PyUnicode_DecodeFSDefault(TAPEFLOW_ROOT);
  if (root) PyList_Append(PySys_GetObject("path"), root);
  Py_XDECREF(root);
  PyEval_SaveThread();
  return true;
}

static void start(void) {
  if (!Py_IsInitialized() && !start_interpreter()) return;
  PyGILState_STATE gil = PyGILState_Ensure();
  PyObject* bindings = PyImport_ImportModule("tapeflow._capi.bindings");
  PyObject* module = bindings ? PyInit__tapeflow_c() : NULL;
  PyObject* done = module ? PyObject_CallMethod(bindings, "attach", "O", module) : NULL;
  if (done) {
    is_running = true;
  } else {
    PyErr_Print();
    snprintf(trouble, sizeof trouble,
             "%s cannot load tapeflow; see stderr. If either has changed, run `tapeflow capi` again.",
             TAPEFLOW_PYTHON);
  }
  Py_XDECREF(done);
  Py_XDECREF(bindings);
  PyGILState_Release(gil);
}

// A Python that hosts the library calls this as it exits, before the plugins' destructors run.
static void tapeflow_stop(void) {
  snprintf(trouble, sizeof trouble, "Python is exiting.");
  is_running = false;
}

static bool ensure_running(void) {
  // The thread that is starting the library needs the GIL, so no other may wait while holding it.
  PyThreadState* saved = Py_IsInitialized() && PyGILState_Check() ? PyEval_SaveThread() : NULL;
  pthread_once(&start_once, start);
  if (saved) PyEval_RestoreThread(saved);
  return is_running;
}

// Clears the status, which may be null, and says whether Python can be called.
static bool tapeflow_enter(TF_Status* status) {
  if (is_running || ensure_running()) {
    if (status && TF_GetCode(status) != TF_OK) TF_SetStatus(status, TF_OK, "");
    return true;
  }
  if (status)
    TF_SetStatus(status, TF_FAILED_PRECONDITION, trouble);
  else
    fprintf(stderr, "tapeflow: %s\n", trouble);
  return false;
}
