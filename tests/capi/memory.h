// For the clients that watch their own size.

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

// The peak that getrusage gives would not do, since it starts at the parent's size.
static long resident_kilobytes(void) {
  long pages = 0;
  FILE* file = fopen("/proc/self/statm", "r");
  if (!file || fscanf(file, "%*d %ld", &pages) != 1) exit(3);
  fclose(file);
  return pages * sysconf(_SC_PAGESIZE) / 1024;
}
