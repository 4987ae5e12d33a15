/* Any text as a JIT map, kallsyms, a list of modules, a line of maps and a cgroup's file. */
#include <sys/mman.h>
#include <unistd.h>

#include "agent/files/cgroupfs.h"
#include "agent/process/maps.h"
#include "agent/symbols/jit_map.h"
#include "agent/symbols/kallsyms.h"
#include "tests/support/fuzz.h"
#include "tests/unit/agent/own_file.h"

#define MAX_FUNCTIONS 8

static void ignore(void *context, uint64_t address, const char *name)
{
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autofree char *text = g_strndup((const char *)data, size);
	int fd = memfd_create("text", 0);
	char name[TALLY_MAX_STRING_BYTES];
	struct record_mmap map;
	uint64_t number;

	if (pwrite(fd, data, size, 0) < 0)
		abort();
	FILE *file = fdopen(dup(fd), "r");
	g_autoptr(Kallsyms) kallsyms = kallsyms_read(file, text, ignore, NULL);
	g_autoptr(JitMap) jit = jit_map_new(file_of_descriptor(fd));

	fclose(file);
	close(fd);
	jit_map_refresh(jit, MAX_FUNCTIONS);
	g_assert(jit_map_functions(jit) <= MAX_FUNCTIONS);
	for (uint64_t address = 0, start; address < 0x400; address += 0x40) {
		jit_map_read_name(jit, jit_map_find(jit, address), address, name);
		if (kallsyms_find(kallsyms, address, &start, name))
			g_assert(start <= address);
	}
	if (maps_parse_line(text, &map))
		g_assert(map.length && !strchr(map.path, '\n'));
	if (cgroupfs_parse_number(text, "total=", &number))
		g_assert(number <= INT64_MAX && strstr(text, "total="));
	return 0;
}
