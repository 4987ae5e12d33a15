/*
 * A walk and its sample are made in one entry to the kernel, well under a microsecond apart and on
 * one clock. Which comes first depends on the kernel and the event. So a sample's walk is the
 * nearest one of its thread.
 */
#include "agent/bpf/inbox.h"

#include <bpf/libbpf.h>
#include <errno.h>

#include "tally/base/units.h"

/* An interrupt can come between the two. */
#define MAX_APART_NS (100 * NS_PER_US)
/* Walks arrive in the order in which they end, and none takes longer than this. */
#define LONGEST_WALK_NS (20 * NS_PER_MS)

struct Inbox {
	const struct walkers_options *options;
	struct ring_buffer *buffer;
	GQueue walks; /* of struct walk_message */
	size_t bytes;
	uint64_t now_ns;
};

static size_t size_of(const struct walk_message *walk)
{
	return sizeof(*walk) + walk->n_steps * sizeof(*walk->steps);
}

static bool has_expired(const Inbox *inbox, const struct walk_message *walk)
{
	return walk->end_ns + MAX_APART_NS < inbox->now_ns;
}

static bool is_full(const Inbox *inbox)
{
	return inbox->bytes >= inbox->options->buffer_bytes;
}

static int take_message(void *context, void *message, size_t size)
{
	Inbox *inbox = context;
	const struct note_header *note = message;
	const struct walk_message *walk = message;

	if (size >= sizeof(*note) && note->kind == MESSAGE_NOTE) {
		inbox->options->take_note(inbox->options->context, note, size);
	} else if (size >= sizeof(*walk) && size == size_of(walk) && !has_expired(inbox, walk)) {
		g_queue_push_tail(&inbox->walks, g_memdup2(walk, size));
		inbox->bytes += size;
	}
	/* The rest stays in the buffer. If that fills too, samples are counted as missed. */
	return is_full(inbox) ? -ENOSPC : 0;
}

Inbox *inbox_new(int buffer_fd, const struct walkers_options *options)
{
	g_autofree Inbox *inbox = g_new0(Inbox, 1);

	inbox->options = options;
	inbox->buffer = ring_buffer__new(buffer_fd, take_message, inbox, NULL);
	return inbox->buffer ? g_steal_pointer(&inbox) : NULL;
}

void inbox_free(Inbox *inbox)
{
	if (!inbox)
		return;
	ring_buffer__free(inbox->buffer);
	g_queue_clear_full(&inbox->walks, g_free);
	g_free(inbox);
}

void inbox_pass_time(Inbox *inbox, uint64_t time_ns)
{
	inbox->now_ns = time_ns;
	while (inbox->walks.head && has_expired(inbox, inbox->walks.head->data)) {
		g_autofree struct walk_message *walk = g_queue_pop_head(&inbox->walks);

		inbox->bytes -= size_of(walk);
	}
	if (!is_full(inbox))
		ring_buffer__consume(inbox->buffer);
}

const struct walk_message *inbox_find(Inbox *inbox, uint32_t tid, uint64_t time_ns)
{
	const struct walk_message *nearest = NULL;
	uint64_t least_ns = MAX_APART_NS;

	inbox_pass_time(inbox, time_ns);
	for (const GList *link = inbox->walks.head; link; link = link->next) {
		const struct walk_message *walk = link->data;
		uint64_t apart_ns = walk->start_ns > time_ns ? walk->start_ns - time_ns
							     : time_ns - MIN(walk->end_ns, time_ns);

		if (walk->tid == tid && apart_ns <= least_ns) {
			nearest = walk;
			least_ns = apart_ns;
		}
		if (walk->start_ns > time_ns + (walk->tid == tid ? 0 : LONGEST_WALK_NS))
			break;
	}
	return nearest;
}
