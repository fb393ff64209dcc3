// Loads the library of ops that its argument names. It needs that argument, so the comparison of
// clients runs it on tapeflow only.
#include "kernel_kit.h"

int main(int count, char** arguments) {
  begin(1);
  TF_LoadLibrary("./nothing.so", status);
  report("no such library");
  TF_Library* library = TF_LoadLibrary(arguments[1], status);
  must_succeed();
  TF_Buffer ops = TF_GetOpList(library);  // its first op's name follows a few bytes of framing
  printf("defines %.10s\n", (const char*)memchr(ops.data, 'W', ops.length));
  TF_DeleteLibraryHandle(library);
  show("squares", run(op_on("WholePower", counting(3), NULL)));
  return end();
}
