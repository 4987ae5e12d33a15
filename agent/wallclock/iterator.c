#include "agent/wallclock/iterator.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "agent/bpf/program.h"
#include "agent/perf/descriptor.h"
#include "tally/base/embed.h"

TALLY_EMBED(look_object, "build/generated/wallclock/look.bpf.o");

struct Iterator {
	struct bpf_object *object;
	struct bpf_link *link;
	struct look_memory *memory;
	int members_fd;
};

/* 0, or a negative errno. Without the walkers' own, these maps stay empty and can be small. */
static int share_maps(struct bpf_object *object, void *program)
{
	const BpfProgram *walkers = program;
	const char *const names[] = { "targets", "messages", "sent_notes" };
	const unsigned least_entries[] = { 1, getpagesize(), 1 };
	int result = 0;

	for (size_t i = 0; i < G_N_ELEMENTS(names) && !result; i++) {
		struct bpf_map *map = bpf_object__find_map_by_name(object, names[i]);

		result = walkers ? bpf_map__reuse_fd(map, bpf_object__find_map_fd_by_name(
								  walkers->object, names[i]))
				 : bpf_map__set_max_entries(map, least_entries[i]);
	}
	return result;
}

static bool start(Iterator *iterator, Walkers *walkers)
{
	iterator->object =
		program_load_object(look_object, TALLY_EMBEDDED_BYTES(look_object), share_maps,
				    walkers ? walkers_program(walkers) : NULL);
	if (!iterator->object)
		return false;
	iterator->members_fd = bpf_object__find_map_fd_by_name(iterator->object, "members");

	void *memory = mmap(NULL, sizeof(*iterator->memory), PROT_READ | PROT_WRITE, MAP_SHARED,
			    bpf_object__find_map_fd_by_name(iterator->object, ".bss"), 0);

	if (memory == MAP_FAILED)
		return false;
	iterator->memory = memory;
	iterator->link =
		bpf_program__attach_iter(bpf_object__next_program(iterator->object, NULL), NULL);
	return iterator->link;
}

static void explain_refusal(int cause, GError **error)
{
	if (cause == EPERM)
		tally_error_set(
			error, TALLY_ERROR_DENIED,
			"cannot sample 'wall-clock': this user may not load the BPF program "
			"that sees waiting threads\n"
			"  run as root, or grant CAP_BPF and CAP_PERFMON and let seccomp allow "
			"bpf");
	else
		tally_error_set(
			error, TALLY_ERROR_UNSUPPORTED,
			"cannot sample 'wall-clock': the kernel refuses the BPF program that "
			"sees waiting threads: %s\n  use Linux 5.18 or later with "
			"/sys/kernel/btf/vmlinux, and not in confidentiality lockdown",
			g_strerror(cause));
}

Iterator *iterator_load(const struct look_settings *settings, Walkers *walkers, GError **error)
{
	Iterator *iterator = g_new0(Iterator, 1);

	if (!start(iterator, walkers)) {
		explain_refusal(errno, error);
		iterator_free(iterator);
		return NULL;
	}
	iterator->memory->settings = *settings;
	return iterator;
}

void iterator_free(Iterator *iterator)
{
	if (iterator->memory)
		munmap(iterator->memory, sizeof(*iterator->memory));
	bpf_link__destroy(iterator->link);
	bpf_object__close(iterator->object);
	g_free(iterator);
}

void iterator_add_member(Iterator *iterator, uint32_t id, uint64_t time_ns)
{
	bpf_map_update_elem(iterator->members_fd, &id, &time_ns, BPF_ANY);
}

static void set_fingerprint(Iterator *iterator, uint32_t tid, uint64_t fingerprint)
{
	__atomic_store_n(&iterator->memory->fingerprints[tid % LOOK_SLOTS], fingerprint,
			 __ATOMIC_RELAXED);
}

void iterator_forget_stack(Iterator *iterator, uint32_t tid)
{
	set_fingerprint(iterator, tid, 0);
}

static bool take_output(Iterator *iterator, iterator_sink sink, void *context)
{
	const uint8_t *output = iterator->memory->output;
	size_t used = iterator->memory->used;

	for (size_t at = 0; at < used;) {
		const struct sighting *sighting = (const void *)(output + at);

		if (sighting->size > sizeof(*sighting))
			set_fingerprint(iterator, sighting->tid, sighting->fingerprint);
		at += sighting->size;
	}
	iterator->memory->used = 0;
	return !used || sink(context, output, used);
}

/* The program writes nothing to the descriptor. EAGAIN says that its output is full. */
bool iterator_look(Iterator *iterator, iterator_sink sink, void *context)
{
	int fd = bpf_iter_create(bpf_link__fd(iterator->link));
	bool is_done = false;
	char nothing;

	for (bool more = fd >= 0; more;) {
		is_done = read(fd, &nothing, sizeof(nothing)) == 0;
		more = !is_done && errno == EAGAIN;
		if (!take_output(iterator, sink, context))
			is_done = more = false;
	}
	descriptor_close(&fd);
	return is_done;
}
