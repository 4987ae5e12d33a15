#include "agent/bpf/program.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <sys/stat.h>

#include "agent/bpf/kernel_layout.h"
#include "agent/perf/descriptor.h"

#define HOST_PID_NAMESPACE 0xeffffffcU

static const char *const entry_names[EVENT_KINDS] = { "tally_overflow", "tally_trace",
						      "tally_probe" };

static int log_for_debugging(enum libbpf_print_level level, const char *format, va_list arguments)
{
	if (level == LIBBPF_WARN)
		g_logv(G_LOG_DOMAIN, G_LOG_LEVEL_DEBUG, format, arguments);
	return 0;
}

static uint32_t own_pid_namespace(void)
{
	struct stat status;

	return stat("/proc/self/ns/pid", &status) || status.st_ino == HOST_PID_NAMESPACE
		       ? 0
		       : status.st_ino;
}

static int set_constants(struct bpf_object *object)
{
	struct host_constants host = { own_pid_namespace() };
	int fd = open(KERNEL_BTF, O_RDONLY | O_CLOEXEC);
	bool has_layout = fd >= 0 && kernel_layout_read(fd, &host.kernel);

	descriptor_close(&fd);
	if (!has_layout)
		return -ENOENT;
	return bpf_map__set_initial_value(bpf_object__find_map_by_name(object, ".rodata"), &host,
					  sizeof(host));
}

struct bpf_object *program_load_object(const void *bytes, size_t size, program_configure configure,
				       void *context)
{
	LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = "tally");

	libbpf_set_print(log_for_debugging);

	struct bpf_object *object = bpf_object__open_mem(bytes, size, &options);
	int cause = object ? -(configure(object, context) ?: set_constants(object) ?: bpf_object__load(object))
			   : errno;

	/* For an iterator, libbpf has read megabytes of the kernel's types, and has freed them. */
	malloc_trim(0);
	if (!cause)
		return object;
	bpf_object__close(object);
	errno = cause;
	return NULL;
}

struct needs {
	size_t buffer_bytes;
	bool for_tracing;
};

static int configure_walkers(struct bpf_object *object, void *context)
{
	const struct needs *needs = context;

	for (enum event_kind kind = EVENT_TRACEPOINT; kind < EVENT_KINDS; kind++)
		bpf_program__set_autoload(
			bpf_object__find_program_by_name(object, entry_names[kind]),
			needs->for_tracing);
	return bpf_map__set_max_entries(bpf_object__find_map_by_name(object, "messages"),
					needs->buffer_bytes);
}

static void explain_refusal(int cause, GError **error)
{
	if (cause == EPERM)
		tally_error_set(error, TALLY_ERROR_DENIED,
				"may not load a BPF program\n  grant CAP_BPF and CAP_PERFMON, and "
				"let seccomp allow bpf");
	else
		tally_error_set(error, TALLY_ERROR_UNSUPPORTED,
				"the kernel refuses the BPF program: %s\n  use Linux 5.8 or later "
				"with /sys/kernel/btf/vmlinux, and not in confidentiality lockdown",
				g_strerror(cause));
}

BpfProgram *program_load(const void *bytes, size_t object_bytes, size_t buffer_bytes,
			 bool for_tracing, GError **error)
{
	struct bpf_object *object =
		program_load_object(bytes, object_bytes, configure_walkers,
				    &(struct needs){ buffer_bytes, for_tracing });

	if (!object) {
		explain_refusal(errno, error);
		return NULL;
	}
	BpfProgram *program = g_new(BpfProgram, 1);

	*program = (BpfProgram){
		object,
		.targets_fd = bpf_object__find_map_fd_by_name(object, "targets"),
		.messages_fd = bpf_object__find_map_fd_by_name(object, "messages"),
		.sent_notes_fd = bpf_object__find_map_fd_by_name(object, "sent_notes"),
	};
	for (enum event_kind kind = 0; kind < EVENT_KINDS; kind++) {
		int fd = bpf_program__fd(
			bpf_object__find_program_by_name(object, entry_names[kind]));

		program->entry_fds[kind] = MAX(fd, -1);
	}
	return program;
}

void program_free(BpfProgram *program)
{
	if (program)
		bpf_object__close(program->object);
	g_free(program);
}

bool relay_open(struct relay *relay)
{
	relay->slots_fd = bpf_map_create(BPF_MAP_TYPE_PROG_ARRAY, "tally_relay", sizeof(uint32_t),
					 sizeof(uint32_t), 1, NULL);
	if (relay->slots_fd < 0)
		return false;
	/* bpf_tail_call(context, &slots, 0); return 1; */
	const struct bpf_insn code[] = {
		{ BPF_LD | BPF_DW, BPF_REG_2, BPF_PSEUDO_MAP_FD, .imm = relay->slots_fd },
		{ 0 },
		{ BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_3, .imm = 0 },
		{ BPF_JMP | BPF_CALL, .imm = BPF_FUNC_tail_call },
		{ BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_0, .imm = 1 },
		{ BPF_JMP | BPF_EXIT },
	};

	relay->fd = bpf_prog_load(BPF_PROG_TYPE_PERF_EVENT, "tally_relay", "Dual MIT/GPL", code,
				  G_N_ELEMENTS(code), NULL);
	return relay->fd >= 0;
}

bool relay_point_to(const struct relay *relay, const BpfProgram *program)
{
	return !bpf_map_update_elem(relay->slots_fd, &(uint32_t){ 0 },
				    &program->entry_fds[EVENT_OVERFLOW], BPF_ANY);
}

void relay_close(struct relay *relay)
{
	descriptor_close(&relay->fd);
	descriptor_close(&relay->slots_fd);
}
