/* The text that the kernel and runtimes write: maps, kallsyms and JIT maps. */
#include <sys/mman.h>
#include <unistd.h>

#include "agent/process/maps.h"
#include "agent/symbols/jit_map.h"
#include "agent/symbols/kallsyms.h"
#include "tests/support/unit.h"
#include "tests/unit/agent/own_file.h"

#define SPACE 256

static void a_line_of_maps(void **state)
{
	char code[] = "7f00-9f00 r-xp 00026000 fe:0a 1234     /opt/my app (deleted)\n";
	char data[] = "7f00-9f00 rw-p 00026000 fe:0a 1234     /opt/app\n";
	struct record_mmap map;

	assert_false(maps_parse_line(data, &map));
	assert_true(maps_parse_line(code, &map));
	assert_true(map.start == 0x7f00 && map.length == 0x2000 && map.file_offset == 0x26000);
	assert_true(map.major == 0xfe && map.minor == 10 && map.inode == 1234);
	assert_string_equal(map.path, "/opt/my app (deleted)");
}

static void assert_maps_are(const Maps *maps, Binary *const *owners, const uint64_t *offsets)
{
	for (uint64_t address = 1; address < SPACE; address++) {
		const struct mapping *mapping = maps_find(maps, address);

		assert_ptr_equal(mapping ? mapping->binary : NULL, owners[address]);
		if (mapping && mapping->binary)
			assert_int_equal(address - mapping->start + mapping->file_offset,
					 offsets[address]);
	}
}

static void a_later_mapping_wins_and_a_child_keeps_its_own(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	Binary files[3] = { 0 }, *owners[2][SPACE] = { 0 };
	uint64_t offsets[2][SPACE] = { 0 };
	Maps *maps[2] = { 0 };
	size_t total = 0;

	for (int i = 0; i < 3000; i++) {
		unsigned who = g_rand_int(random) % 2,
			 start = 1 + g_rand_int(random) % (SPACE - 30);
		struct mapping mapping = { start, start + g_rand_int(random) % 30, i,
					   i % 4 == 3 ? NULL : binary_ref(&files[i % 4]) };

		if (i % 10 == 0) {
			maps_unref(maps[1], &total);
			maps[1] = maps_ref(maps[0]);
			memcpy(owners[1], owners[0], sizeof(owners[0]));
			memcpy(offsets[1], offsets[0], sizeof(offsets[0]));
		}
		maps_add(&maps[who], mapping, &total);
		for (uint64_t address = start; address < mapping.end; address++) {
			owners[who][address] = mapping.binary;
			offsets[who][address] = i + address - start;
		}
		assert_maps_are(maps[0], owners[0], offsets[0]);
		assert_maps_are(maps[1], owners[1], offsets[1]);
	}
	maps_unref(maps[0], &total);
	maps_unref(maps[1], &total);
	assert_int_equal(total | files[0].references | files[1].references | files[2].references,
			 0);
}

static const char *jit_name(JitMap *map, uint64_t address)
{
	static char name[TALLY_MAX_STRING_BYTES];
	uint64_t line = jit_map_find(map, address);

	return line && jit_map_read_name(map, line, address, name) ? name : "";
}

static void a_later_jit_line_wins(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(2);
	int fd = memfd_create("map", 0), latest[SPACE] = { 0 };
	g_autoptr(JitMap) map = jit_map_new(file_of_descriptor(fd));

	for (int i = 1; i < 500; i++) {
		unsigned start = g_rand_int(random) % (SPACE - 30), size = g_rand_int(random) % 30;

		dprintf(fd, i % 2 ? "%x %x %d" : "0x%X\t0x%X  %d", start, size, i);
		jit_map_refresh(map, SPACE * 2); /* half a line is not yet a line */
		dprintf(fd, i % 3 ? "0\n" : "0\r\n\njunk\n");
		jit_map_refresh(map, SPACE * 2);
		while (size--)
			latest[start + size] = 10 * i;
		for (unsigned address = 0; address < SPACE; address++)
			assert_int_equal(strtol(jit_name(map, address), NULL, 10), latest[address]);
	}
}

static void a_jit_map_is_bounded(void **state)
{
	int fd = memfd_create("map", 0);
	g_autoptr(JitMap) map = jit_map_new(file_of_descriptor(fd));

	dprintf(fd,
		"\xef\xbb\xbf"
		"1 1 first\n2 1 %0*d\n",
		100000, 7);
	jit_map_refresh(map, 100);
	assert_string_equal(jit_name(map, 1), "first");
	assert_int_equal(strlen(jit_name(map, 2)), TALLY_MAX_STRING_BYTES - 1);
	for (int i = 1000; i < 9000; i++)
		dprintf(fd, "%x 1 f%d\n", i, i);
	jit_map_refresh(map, 100);
	assert_int_equal(jit_map_find(map, 1) | jit_map_find(map, 8999), 0);
	jit_map_refresh(map, 100);
	assert_in_range(jit_map_functions(map), 1, 100);
	assert_string_equal(jit_name(map, 8999), "f8999");
	assert_string_equal(jit_name(map, 1), "first");

	assert_int_equal(ftruncate(fd, 0) | lseek(fd, 0, SEEK_SET), 0);
	dprintf(fd, "1 1 anew\n");
	jit_map_refresh(map, 100);
	assert_string_equal(jit_name(map, 1), "anew");
	assert_string_equal(jit_name(map, 8999), "");
}

static void many_jit_lines_come_in_any_order(void **state)
{
	enum { LINES = 20000, ADDRESSES = 60000 };
	g_autoptr(GRand) random = g_rand_new_with_seed(4);
	g_autofree int *latest = g_new0(int, ADDRESSES);
	int fd = memfd_create("map", 0);
	g_autoptr(JitMap) map = jit_map_new(file_of_descriptor(fd));

	for (int i = 1; i < LINES; i++) {
		unsigned start = g_rand_int(random) % (ADDRESSES - 9),
			 size = g_rand_int(random) % 9;

		dprintf(fd, "%x %x %d\n", start, size, i);
		while (size--)
			latest[start + size] = i;
	}
	jit_map_refresh(map, ADDRESSES);
	for (unsigned address = 0; address < ADDRESSES; address++)
		assert_int_equal(strtol(jit_name(map, address), NULL, 10), latest[address]);
}

/* Every name that it gives is the right one, and each address that was asked for has its name. */
static void a_jit_map_too_large_to_keep_names_what_is_sampled(void **state)
{
	enum { ADDRESSES = 20000, EVERY = 500, BUDGET = 400 };
	g_autoptr(GRand) random = g_rand_new_with_seed(5);
	g_autofree int *latest = g_new0(int, ADDRESSES);
	int fd = memfd_create("map", 0), line = 0;
	g_autoptr(JitMap) map = jit_map_new(file_of_descriptor(fd));

	for (int round = 0; round < 5; round++) {
		unsigned named = 0;

		for (int i = 0; i < (round ? 300 : 2000); i++) {
			unsigned start = g_rand_int(random) % (ADDRESSES - 40),
				 size = g_rand_int(random) % 40;

			dprintf(fd, "%x %x %d\n", start, size, ++line);
			while (size--)
				latest[start + size] = line;
		}
		jit_map_refresh(map, BUDGET);
		for (unsigned address = 0; !round && address < ADDRESSES; address += EVERY)
			assert_int_equal(jit_map_find(map, address), 0);
		for (unsigned address = 0; round && address < ADDRESSES; address += EVERY) {
			assert_int_equal(strtol(jit_name(map, address), NULL, 10), latest[address]);
			for (unsigned near = address - MIN(address, 40); near < address + 40;
			     near++) {
				long name = strtol(jit_name(map, near), NULL, 10);

				assert_true(!name || name == latest[near]);
				named += name != 0;
			}
		}
		assert_true(!round || named > 5 * ADDRESSES / EVERY);
		assert_in_range(jit_map_functions(map), 1, BUDGET);
	}
}

static void a_jit_map_that_is_written_anew_lends_no_old_name(void **state)
{
	int fd = memfd_create("map", 0);
	g_autoptr(JitMap) map = jit_map_new(file_of_descriptor(fd));

	dprintf(fd, "10 8 first\n20 8 other\n");
	jit_map_refresh(map, 100);
	assert_int_equal(lseek(fd, 0, SEEK_SET), 0);
	dprintf(fd, "20 8 moved\n30 8 added\n10 8 later\n");
	assert_string_equal(jit_name(map, 0x10), "");
	jit_map_refresh(map, 100);
	assert_string_equal(jit_name(map, 0x20), "moved");
	assert_string_equal(jit_name(map, 0x10), "later");
}

static void a_jit_map_names_nothing_until_its_end_is_read(void **state)
{
	int fd = memfd_create("map", 0);
	g_autoptr(JitMap) map = jit_map_new(file_of_descriptor(fd));
	g_autoptr(GString) text = g_string_new(NULL);

	for (int i = 0; i < 100000; i++)
		g_string_append(text, "10 8 stale\n");
	dprintf(fd, "%s10 8 latest\n", text->str);
	jit_map_refresh(map, 100);
	assert_string_equal(jit_name(map, 0x10), "");
	jit_map_refresh(map, 100);
	assert_string_equal(jit_name(map, 0x10), "latest");
}

static void note_generated(void *context, uint64_t address, const char *name)
{
	g_string_append(context, name);
}

static Kallsyms *read_kallsyms(const char *text, const char *modules, GString *generated)
{
	FILE *file = fmemopen((char *)text, strlen(text), "r");
	Kallsyms *kallsyms = kallsyms_read(file, modules, note_generated, generated);

	fclose(file);
	return kallsyms;
}

static const char *kernel_name(const Kallsyms *kallsyms, uint64_t address)
{
	static char text[2 * NAME_LIST_NAME_SIZE];
	char name[NAME_LIST_NAME_SIZE];
	uint64_t start;
	const struct kallsyms_object *object = kallsyms_find(kallsyms, address, &start, name);

	if (!object)
		return "";
	snprintf(text, sizeof(text), "%s %s %x", object->name, name, (unsigned)start);
	return text;
}

static void kallsyms_names_the_kernel_and_its_modules(void **state)
{
	g_autoptr(GString) generated = g_string_new(NULL);
	g_autoptr(Kallsyms) kallsyms = read_kallsyms(
		"0000000000000000 A percpu\n1000 T _stext\n1010 T __pfx_read\n1020 T read\n"
		"1020 t alias\n1030 W readv\n1100 T _etext\n1200 t init_only\n1300 D data\n"
		"9040 t later\t[ext4]\n9000 t earlier\t[ext4]\n9800 d table\t[ext4]\n"
		"b000 t other\t[xfs]\nf000 t bpf_prog_1\t[bpf]\n",
		"ext4 20480 1 - Live 0x9000\nxfs 4096 0 a,b, Live 0xb000 (OE)\n", generated);

	assert_string_equal(kernel_name(kallsyms, 0x102f), "[kernel] read 20");
	assert_string_equal(kernel_name(kallsyms, 0x1030), "[kernel] readv 30");
	assert_string_equal(kernel_name(kallsyms, 0x1200), "");
	assert_string_equal(kernel_name(kallsyms, 0x9010), "ext4 earlier 0");
	assert_string_equal(kernel_name(kallsyms, 0x9050), "ext4 later 40");
	assert_string_equal(kernel_name(kallsyms, 0xa800), "");
	assert_string_equal(kernel_name(kallsyms, 0xb010), "xfs other 0");
	assert_string_equal(generated->str, "bpf_prog_1");
}

static void hidden_kallsyms_name_nothing(void **state)
{
	g_autoptr(Kallsyms) kallsyms =
		read_kallsyms("0000 T _stext\n0000 T read\n0000 t f\t[ext4]\n",
			      "ext4 20480 1 - Live 0x0000\n", NULL);

	assert_string_equal(kernel_name(kallsyms, 0x10), "");
	assert_string_equal(kernel_name(kallsyms, 0xffffffff81000000), "");
}

static void names_come_back_from_the_list(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(3);
	g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(NameList) list = name_list_new();
	char name[NAME_LIST_NAME_SIZE];

	for (unsigned i = 0; i < 1000; i++) {
		g_ptr_array_add(names,
				g_strdup_printf("%0*u", g_rand_int_range(random, 0, 511), i));
		assert_int_equal(name_list_add(list, names->pdata[i]), i);
	}
	for (unsigned i = 0; i < names->len; i++) {
		name_list_get(list, i, name);
		assert_string_equal(name, names->pdata[i]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_line_of_maps),
		cmocka_unit_test(a_later_mapping_wins_and_a_child_keeps_its_own),
		cmocka_unit_test(a_later_jit_line_wins),
		cmocka_unit_test(a_jit_map_is_bounded),
		cmocka_unit_test(many_jit_lines_come_in_any_order),
		cmocka_unit_test(a_jit_map_too_large_to_keep_names_what_is_sampled),
		cmocka_unit_test(a_jit_map_that_is_written_anew_lends_no_old_name),
		cmocka_unit_test(a_jit_map_names_nothing_until_its_end_is_read),
		cmocka_unit_test(kallsyms_names_the_kernel_and_its_modules),
		cmocka_unit_test(hidden_kallsyms_name_nothing),
		cmocka_unit_test(names_come_back_from_the_list),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
