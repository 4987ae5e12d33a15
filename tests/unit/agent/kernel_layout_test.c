/* Held against libbpf, which writes the small files and reads the running kernel's. */
#include <bpf/btf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "agent/bpf/kernel_layout.h"
#include "tests/support/unit.h"

static bool refuses_maps;

void *__real_mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset);
void *__wrap_mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset);

void *__wrap_mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
	return refuses_maps ? MAP_FAILED
			    : __real_mmap(address, size, protection, flags, fd, offset);
}

static int add_struct(struct btf *btf, const char *name, unsigned size, const char *first,
		      int first_type, const char *second, int second_type)
{
	int id = btf__add_struct(btf, name, size);

	assert_int_equal(btf__add_field(btf, first, first_type, 8 * 8, 0), 0);
	assert_int_equal(btf__add_field(btf, second, second_type, 8 * (size - 8), 0), 0);
	return id;
}

/* As on arm64, with a randomized layout. */
static GBytes *small_btf(void)
{
	struct btf *btf = btf__new_empty();
	int word = btf__add_int(btf, "long", 8, 0);
	int common = add_struct(btf, "ns_common", 24, "stashed", word, "inum", word);
	int space = add_struct(btf, "pid_namespace", 48, "level", word, "ns", common);
	int upid = add_struct(btf, "upid", 32, "nr", word, "ns", btf__add_ptr(btf, space));
	int upids = btf__add_array(btf, word, btf__add_const(btf, upid), 0);
	int pid = add_struct(btf, "pid", 64, "level", word, "numbers", upids);
	int user = add_struct(btf, NULL, 24, "tp_value", word, "tp2_value", word);
	int thread = add_struct(btf, "thread_struct", 80, "cpu_context", word, "uw", user);
	int inner = add_struct(btf, NULL, 104, "group_leader", word, "thread_pid",
			       btf__add_ptr(btf, pid));
	uint32_t size;

	btf__add_fwd(btf, "task_struct", BTF_FWD_STRUCT);
	add_struct(btf, "task_struct", 208, NULL, inner, "thread", thread);

	const void *raw = btf__raw_data(btf, &size);
	GBytes *bytes = g_bytes_new(raw, size);

	btf__free(btf);
	return bytes;
}

static bool read_from(const void *bytes, size_t size, struct kernel_layout *layout)
{
	int fd = memfd_create("btf", 0);

	assert_int_equal(write(fd, bytes, size), size);

	bool found = kernel_layout_read(fd, layout);
	struct kernel_layout unmapped;

	/* As on a kernel whose file cannot be mapped. */
	refuses_maps = true;
	assert_int_equal(kernel_layout_read(fd, &unmapped), found);
	refuses_maps = false;
	if (found)
		assert_memory_equal(&unmapped, layout, sizeof(unmapped));
	close(fd);
	return found;
}

static void fields_are_found_through_unnamed_members_and_pointers(void **state)
{
	g_autoptr(GBytes) btf = small_btf();
	struct kernel_layout layout, expected = { 16, 104, 280, 8, 56, 32, 8, 24, 56 };

	assert_true(read_from(g_bytes_get_data(btf, NULL), g_bytes_get_size(btf), &layout));
	assert_memory_equal(&layout, &expected, sizeof(layout));
}

static void a_cut_file_is_refused_and_a_damaged_one_does_no_harm(void **state)
{
	g_autoptr(GBytes) btf = small_btf();
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	size_t size;
	const uint8_t *whole = g_bytes_get_data(btf, &size);
	struct kernel_layout layout;

	for (size_t cut = 0; cut < size; cut++)
		assert_false(read_from(whole, cut, &layout));
	for (int round = 0; round < 3000; round++) {
		g_autofree uint8_t *copy = g_memdup2(whole, size);

		for (int i = 0; i < 3; i++)
			copy[g_rand_int_range(random, 0, (int)size)] =
				g_rand_int_range(random, 0, 20);
		read_from(copy, size, &layout);
	}
}

static uint32_t offset_in(const struct btf *btf, const char *structure, const char *name)
{
	const struct btf_type *type =
		btf__type_by_id(btf, btf__find_by_name_kind(btf, structure, BTF_KIND_STRUCT));

	for (unsigned i = 0; i < btf_vlen(type); i++)
		if (g_str_equal(btf__name_by_offset(btf, btf_members(type)[i].name_off), name))
			return btf_member_bit_offset(type, i) / 8;
	return UINT32_MAX;
}

static void the_running_kernels_fields_are_where_libbpf_says(void **state)
{
	int fd = open(KERNEL_BTF, O_RDONLY);
	struct kernel_layout layout;

	if (fd < 0) {
		print_message("this kernel has no BTF\n");
		skip();
	}
	assert_true(kernel_layout_read(fd, &layout));
	close(fd);

	struct btf *btf = btf__parse_raw(KERNEL_BTF);

	assert_int_equal(layout.task_leader, offset_in(btf, "task_struct", "group_leader"));
	assert_int_equal(layout.task_pid, offset_in(btf, "task_struct", "thread_pid"));
	assert_int_equal(layout.pid_upids, offset_in(btf, "pid", "numbers"));
	assert_int_equal(layout.namespace_inode, offset_in(btf, "pid_namespace", "ns") +
							 offset_in(btf, "ns_common", "inum"));
	btf__free(btf);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(fields_are_found_through_unnamed_members_and_pointers),
		cmocka_unit_test(a_cut_file_is_refused_and_a_damaged_one_does_no_harm),
		cmocka_unit_test(the_running_kernels_fields_are_where_libbpf_says),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
