// Keeps 8,000,000 bytes and frees 20,000,000. `allocates SAMPLE GROWTH` also writes tcmalloc's sample of the heap, and
// the stacks that grew it.
#include <gperftools/malloc_extension.h>
#include <stdio.h>
#include <stdlib.h>
#include <string>

static void *volatile block;

extern "C" __attribute__((noipa)) void keep() {
  for (int i = 0; i < 2000; i++) block = malloc(4000);
}

extern "C" __attribute__((noipa)) void churn() {
  for (int i = 0; i < 20000; i++) {
    block = malloc(1000);
    free(block);
  }
}

static void save(const char *path, const std::string &text) {
  FILE *file = fopen(path, "w");
  fputs(text.c_str(), file);
  fclose(file);
}

int main(int argc, char **argv) {
  // tcmalloc takes no sample in its first megabytes.
  churn();
  keep();
  if (argc != 3) return 0;
  std::string sample, growth;
  MallocExtension::instance()->GetHeapSample(&sample);
  MallocExtension::instance()->GetHeapGrowthStacks(&growth);
  save(argv[1], sample);
  save(argv[2], growth);
}
