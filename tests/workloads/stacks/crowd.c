/*
 * Strains one of the agent's limits, prints a line, and then goes on until it is killed.
 *
 *   mappings N        makes N executable mappings, and works
 *   libraries N DIR   maps N new files in DIR as code, and sleeps
 *   late N DIR LIB    does the same, and then loads LIB and calls its `work` for ever
 *   jit N             runs generated code that is named in the middle of a JIT map of N lines
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "generated.h"
#include "spin.h"

static void say_ready(void)
{
	puts("ready");
	fflush(stdout);
}

static char *map_code(int protection, int fd)
{
	char *code = mmap(NULL, 4096, protection | PROT_READ | PROT_EXEC,
			  MAP_PRIVATE | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);

	if (code == MAP_FAILED)
		exit(EXIT_FAILURE);
	return code;
}

FRAME void work(void)
{
	FOR_A_WHILE
	sink = sink * sink + 1;
}

FRAME void crowd_mappings(long count)
{
	int fd = open("/proc/self/exe", O_RDONLY);

	for (long i = 0; i < count; i++)
		map_code(0, fd);
	say_ready();
	for (;;)
		work();
}

FRAME void crowd_libraries(long count, const char *folder)
{
	char path[4096];

	for (long i = 0; i < count; i++) {
		snprintf(path, sizeof(path), "%s/lib%ld.so", folder, i);
		int fd = open(path, O_RDONLY | O_CREAT, 0644);

		map_code(0, fd);
		close(fd);
	}
}

FRAME void call_library(const char *path)
{
	void (*its_work)(void) = (void (*)(void))dlsym(dlopen(path, RTLD_NOW), "work");

	say_ready();
	while (its_work)
		its_work();
}

FRAME void crowd_jit_map(long count)
{
	char *code = memcpy(map_code(PROT_WRITE, -1), generated, sizeof(generated)), path[32];

	__builtin___clear_cache(code, code + sizeof(generated));
	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	FILE *map = fopen(path, "w");

	for (long i = 0; i < count; i++) {
		if (i == count / 2)
			fprintf(map, "%lx %zx hot_function\n", (unsigned long)code,
				sizeof(generated));
		fprintf(map, "%lx 40 LazyCompile:cold%ld\n", 0x100000000 + 0x40 * i, i);
	}
	fclose(map);
	say_ready();
	for (;;)
		((void (*)(int))code)(100000);
}

int main(int argc, char **argv)
{
	long count = argc > 2 ? strtol(argv[2], NULL, 10) : 0;

	if (argc == 3 && strcmp(argv[1], "mappings") == 0)
		crowd_mappings(count);
	if (argc == 4 && strcmp(argv[1], "libraries") == 0) {
		crowd_libraries(count, argv[3]);
		say_ready();
		pause();
	}
	if (argc == 5 && strcmp(argv[1], "late") == 0) {
		crowd_libraries(count, argv[3]);
		call_library(argv[4]);
	}
	if (argc == 3 && strcmp(argv[1], "jit") == 0)
		crowd_jit_map(count);
	return EXIT_FAILURE;
}
