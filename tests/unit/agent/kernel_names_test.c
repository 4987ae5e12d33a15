/* The names that the running kernel gives through BPF, held against its /proc/kallsyms. */
#include <bpf/bpf.h>
#include <errno.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/symbols/kernel.h"
#include "agent/symbols/kernel_lookup.h"
#include "tests/support/unit.h"

/* More than the answers that are kept. */
#define N_ADDRESSES 12000

static bool refuses_programs;

int __real_bpf_prog_load(enum bpf_prog_type type, const char *name, const char *license,
			 const struct bpf_insn *code, size_t length, const void *options);
int __wrap_bpf_prog_load(enum bpf_prog_type type, const char *name, const char *license,
			 const struct bpf_insn *code, size_t length, const void *options);

int __wrap_bpf_prog_load(enum bpf_prog_type type, const char *name, const char *license,
			 const struct bpf_insn *code, size_t length, const void *options)
{
	return refuses_programs ? -EINVAL
				: __real_bpf_prog_load(type, name, license, code, length, options);
}

static struct kernel_bounds need_lookup(void)
{
	struct kernel_bounds bounds;
	KernelLookup *lookup = kernel_lookup_new(&bounds);

	if (!lookup) {
		print_message("needs root, and Linux 5.16 or later\n");
		skip();
	}
	kernel_lookup_free(lookup);
	return bounds;
}

static Kernel *kernel_from_file(void)
{
	Kernel *kernel = kernel_new();

	refuses_programs = true;
	kernel_refresh(kernel);
	refuses_programs = false;
	return kernel;
}

static char *describe(Kernel *kernel, uint64_t address)
{
	struct kernel_frame frame;

	kernel_find(kernel, address, &frame);
	return g_strdup_printf("%s %s %s %" PRIx64 " %" PRIx64 " %d", frame.function.file,
			       frame.function.name, frame.function.build_id, frame.function.start,
			       frame.offset, frame.lasting);
}

static void assert_alike(Kernel *asked, Kernel *read, uint64_t address, const char *start)
{
	g_autofree char *ours = describe(asked, address), *listed = describe(read, address);

	assert_string_equal(ours, listed);
	assert_true(g_str_has_prefix(ours, start));
}

static void the_kernel_names_its_code_as_its_file_does(void **state)
{
	struct kernel_bounds bounds = need_lookup();
	g_autoptr(Kernel) asked = kernel_new();
	g_autoptr(Kernel) read = kernel_from_file();

	for (uint64_t i = 1; i < N_ADDRESSES; i++) {
		uint64_t address = bounds.start + (bounds.end - bounds.start) * i / N_ADDRESSES;
		struct kernel_frame frame;

		kernel_find(read, address, &frame);
		/* Such a marker may share its address with padding, and names no code that runs. */
		if (strstr(frame.name, "text_end") || strstr(frame.name, "text_start"))
			continue;
		assert_alike(asked, read, address, "[kernel] ");
		assert_alike(asked, read, bounds.start + frame.function.start, "[kernel] ");
	}
	assert_alike(asked, read, bounds.end, "[kernel]   0 0 0");
	assert_alike(asked, read, 4096, "[kernel]   0 0 0");
}

static void a_program_that_no_record_told_of_is_named_until_it_goes(void **state)
{
	const struct bpf_insn code[] = { { BPF_ALU64 | BPF_MOV | BPF_K }, { BPF_JMP | BPF_EXIT } };
	uint64_t address = 0;
	struct bpf_prog_info info = { .nr_jited_ksyms = 1, .jited_ksyms = (uintptr_t)&address };

	need_lookup();

	int fd = bpf_prog_load(BPF_PROG_TYPE_SOCKET_FILTER, "earlier", "MIT", code, 2, NULL);

	assert_int_equal(bpf_obj_get_info_by_fd(fd, &info, &(uint32_t){ sizeof(info) }), 0);
	if (!info.jited_prog_len) {
		close(fd);
		print_message("this kernel interprets BPF\n");
		skip();
	}
	g_autoptr(Kernel) asked = kernel_new();
	g_autoptr(Kernel) read = kernel_from_file();

	assert_alike(asked, read, address + 1, "[bpf] bpf_prog_");
	close(fd);
	/* The kernel frees it a little later. */
	for (int waited_ms = 0;; waited_ms++) {
		g_autofree char *later = describe(asked, address + 1);

		if (!strstr(later, "_earlier"))
			break;
		assert_true(waited_ms < 30000);
		usleep(1000);
	}
}

/* At some settings the kernel shows its addresses to everyone, so the file says what is right. */
static void addresses_are_hidden_where_the_file_hides_them(void **state)
{
	struct kernel_bounds bounds = need_lookup();
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

	assert_int_equal(syscall(SYS_capget, &header, sets), 0);
	sets[CAP_TO_INDEX(CAP_SYSLOG)].effective &= ~CAP_TO_MASK(CAP_SYSLOG);
	assert_int_equal(syscall(SYS_capset, &header, sets), 0);

	g_autoptr(Kernel) asked = kernel_new();
	g_autoptr(Kernel) read = kernel_from_file();

	assert_alike(asked, read, bounds.start + (bounds.end - bounds.start) / 2, "[kernel] ");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_kernel_names_its_code_as_its_file_does),
		cmocka_unit_test(a_program_that_no_record_told_of_is_named_until_it_goes),
		/* Last, since it gives up a capability. */
		cmocka_unit_test(addresses_are_hidden_where_the_file_hides_them),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
