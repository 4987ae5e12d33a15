#include "agent/uplink/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tally/base/log.h"

#define BLOCK_BYTES (4 * KIB)
/* Stubs share a file up to this size, since each alone would waste most of a block. */
#define STUB_SEGMENT_BYTES (16 * KIB)
/* Well short of what the collector calls a large upload, of which it takes few at once. */
#define PARCEL_BATCHES 128

struct segment {
	struct segment_id id;
	size_t bytes;
	unsigned batches;
	GBytes *held; /* its content, while it is not on disk */
	bool synced, damaged;
	unsigned times_set_aside;
	int64_t added_boot_ns; /* 0 if it is not from spool_add() */
};

struct Spool {
	char *directory;
	int dir_fd;
	GQueue segments; /* by number */
	bool failing;	 /* the last write did, and was logged */
	struct tally_log_limit overflows;
	struct spool_status status;
};

static struct segment *segment_at(const GList *link)
{
	return link->data;
}

/* `sign` is 1 when the segment joins the spool, and -1 when it leaves. */
static void account(Spool *spool, const struct segment *segment, int sign)
{
	int64_t bytes = (segment->bytes + BLOCK_BYTES - 1) / BLOCK_BYTES * BLOCK_BYTES;
	int64_t batches = segment->batches;

	spool->status.bytes += sign * bytes;
	spool->status.held_bytes += segment->held ? sign * bytes : 0;
	spool->status.batches += sign * batches;
	spool->status.stubs += segment->id.stubs ? sign * batches : 0;
	spool->status.set_aside += segment->times_set_aside ? sign * batches : 0;
}

/* At the end, if `next` is NULL. */
static void insert(Spool *spool, GList *next, struct segment segment)
{
	g_queue_insert_before(&spool->segments, next, g_memdup2(&segment, sizeof(segment)));
	account(spool, &segment, 1);
}

static void segment_free(void *data)
{
	struct segment *segment = data;

	g_bytes_unref(segment->held);
	g_free(segment);
}

static void discard(Spool *spool, GList *link)
{
	struct segment *segment = segment_at(link);

	/* A file that stays is sent again by the next run, and counts once. */
	if (!segment->held)
		unlinkat(spool->dir_fd, segment_name(segment->id).text, 0);
	account(spool, segment, -1);
	g_queue_delete_link(&spool->segments, link);
	segment_free(segment);
}

static GBytes *load(const Spool *spool, const struct segment *segment, GError **error)
{
	return segment->held ? g_bytes_ref(segment->held)
			     : segment_read(spool->dir_fd, segment->id, error);
}

static bool store(Spool *spool, struct segment_id id, GBytes *content, bool durable)
{
	g_autoptr(GError) error = NULL;
	bool stored = segment_write(spool->dir_fd, id, content, durable, &error);

	if (!stored && !spool->failing)
		g_warning("cannot write to the spool in %s: %s; batches wait in memory",
			  spool->directory, error->message);
	spool->failing = !stored;
	spool->status.write_failures += !stored;
	return stored;
}

static void note_damage(Spool *spool, const struct segment *segment, unsigned stretches)
{
	g_warning("%s/%s is damaged, and what cannot be read will show as missing",
		  spool->directory, segment_name(segment->id).text);
	spool->status.damaged += stretches;
}

static GBytes *join(GBytes *first, GBytes *second)
{
	GByteArray *both = g_bytes_unref_to_array(g_bytes_ref(first));

	g_byte_array_append(both, g_bytes_get_data(second, NULL), g_bytes_get_size(second));
	return g_byte_array_free_to_bytes(both);
}

/*
 * Puts the stub before the batch at `link`, in one segment with the stubs before it where it can.
 * The new file is durable before the old ones go, and stubs on disk never move to memory.
 */
static void insert_stub(Spool *spool, GList *link, GBytes *stub)
{
	GList *before = link->prev;
	const struct segment *earlier = before ? segment_at(before) : NULL;
	bool joins = earlier && earlier->id.stubs && earlier->bytes < STUB_SEGMENT_BYTES;
	g_autoptr(GBytes) earlier_content = joins ? load(spool, earlier, NULL) : NULL;
	g_autoptr(GBytes) joined = earlier_content ? join(earlier_content, stub) : NULL;
	struct segment made = { .id = { segment_at(link)->id.number, .stubs = true } };

	made.synced = store(spool, made.id, joined ?: stub, true);
	joins = joined && (made.synced || earlier->held);
	made.bytes = g_bytes_get_size(joins ? joined : stub);
	/*
	 * Not one expression with ?:, from which GCC 14.2 makes an unconditional read of `earlier`.
	 */
	made.batches = 1;
	if (joins)
		made.batches += earlier->batches;
	made.held = made.synced ? NULL : g_bytes_ref(joins ? joined : stub);
	insert(spool, link, made);
	if (joins)
		discard(spool, before);
}

/* Replaces a whole batch by its stub. */
static void strip(Spool *spool, GList *link)
{
	g_autoptr(GBytes) content = load(spool, segment_at(link), NULL);
	g_autoptr(GBytes) stub = content ? segment_stub(content) : NULL;

	if (stub) {
		insert_stub(spool, link, stub);
		spool->status.stubbed++;
	} else {
		note_damage(spool, segment_at(link), 1);
	}
	discard(spool, link);
}

static void strip_for_room(Spool *spool, GList *link)
{
	tally_warn_limited(&spool->overflows, "the spool is full, so a batch loses its stacks\n"
					      "  --spool-size gives it more room");
	strip(spool, link);
}

/* Gives up the least that frees some room: stacks before ledgers, and old before new. */
static void shrink(Spool *spool, bool in_memory)
{
	GList *oldest = NULL;

	for (GList *link = spool->segments.head; link; link = link->next) {
		if (in_memory && !segment_at(link)->held)
			continue;
		if (!segment_at(link)->id.stubs) {
			strip_for_room(spool, link);
			return;
		}
		oldest = oldest ?: link;
	}
	if (oldest) {
		spool->status.dropped += segment_at(oldest)->batches;
		discard(spool, oldest);
	}
}

static void write_held(Spool *spool)
{
	for (GList *link = spool->segments.tail; link && spool->status.held_bytes;
	     link = link->prev) {
		struct segment *segment = segment_at(link);

		if (!segment->held)
			continue;
		if (!store(spool, segment->id, segment->held, false))
			return;
		account(spool, segment, -1);
		g_clear_pointer(&segment->held, g_bytes_unref);
		account(spool, segment, 1);
	}
}

static void settle(Spool *spool)
{
	while (spool->status.bytes > spool->status.max_bytes)
		shrink(spool, false);
	write_held(spool);
	while (spool->status.held_bytes > SPOOL_MAX_HELD_BYTES)
		shrink(spool, true);
}

static int compare_segments(const void *left, const void *right, void *unused)
{
	const struct segment *a = left, *b = right;

	if (a->id.number != b->id.number)
		return a->id.number < b->id.number ? -1 : 1;
	return b->id.stubs - a->id.stubs;
}

static void adopt(Spool *spool, const char *name)
{
	struct segment segment = { .batches = 1 };
	struct stat status;

	if (!segment_parse_name(name, &segment.id) ||
	    fstatat(spool->dir_fd, name, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
	    !S_ISREG(status.st_mode)) {
		g_warning("%s/%s is not a spool segment of this version, and is left alone",
			  spool->directory, name);
		return;
	}
	segment.bytes = status.st_size;
	spool->status.next = MAX(spool->status.next, segment.id.number + 1);
	if (segment.id.stubs) {
		g_autoptr(GBytes) content = load(spool, &segment, NULL);

		segment.batches = content ? segment_sift(content, NULL).batches : 0;
	}
	insert(spool, NULL, segment);
}

/* A crash in strip() leaves a batch beside its stub, whose file a second strip() would replace. */
static void finish_strips(Spool *spool)
{
	for (GList *link = spool->segments.head; link && link->next; link = link->next)
		if (segment_at(link)->id.number == segment_at(link->next)->id.number)
			discard(spool, link->next);
}

Spool *spool_open(const char *directory, uint64_t max_bytes, GError **error)
{
	int dir_fd = g_mkdir_with_parents(directory, 0700) == 0
			     ? open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC)
			     : -1;

	if (dir_fd < 0) {
		tally_error_set(error, TALLY_ERROR_FAILED, "cannot open the spool in %s: %s",
				directory, g_strerror(errno));
		return NULL;
	}

	g_autoptr(Spool) spool = g_new0(Spool, 1);
	spool->directory = g_strdup(directory);
	spool->dir_fd = dir_fd;
	spool->status.next = 1;
	segment_sweep(dir_fd);

	g_autoptr(GDir) listing = g_dir_open(directory, 0, error);
	if (!listing)
		return NULL;
	for (const char *name; (name = g_dir_read_name(listing));)
		adopt(spool, name);
	g_queue_sort(&spool->segments, compare_segments, NULL);
	finish_strips(spool);
	spool_set_limit(spool, max_bytes);
	return g_steal_pointer(&spool);
}

void spool_close(Spool *spool)
{
	if (!spool)
		return;
	spool_sync(spool);
	if (spool->status.held_bytes)
		g_warning(
			"batches that the disk would not take are lost, and will show as missing");
	g_queue_clear_full(&spool->segments, segment_free);
	close(spool->dir_fd);
	g_free(spool->directory);
	g_free(spool);
}

void spool_set_limit(Spool *spool, uint64_t max_bytes)
{
	spool->status.max_bytes = max_bytes;
	settle(spool);
}

/* Unlike the monotonic clock, this one runs on while the machine is suspended. */
static int64_t boot_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_BOOTTIME, &now);
	return now.tv_sec * NS_PER_S + now.tv_nsec;
}

void spool_add(Spool *spool, GBytes *frame)
{
	insert(spool, NULL,
	       (struct segment){
		       .id = { spool->status.next++ },
		       .bytes = g_bytes_get_size(frame),
		       .batches = 1,
		       .held = g_bytes_ref(frame),
		       .added_boot_ns = boot_ns(),
	       });
	/* Making room for one that can never fit would cost all the others their stacks. */
	if (g_bytes_get_size(frame) > spool->status.max_bytes)
		strip_for_room(spool, spool->segments.tail);
	settle(spool);
}

void spool_sync(Spool *spool)
{
	bool any = false;

	write_held(spool);
	for (GList *link = spool->segments.head; link; link = link->next) {
		struct segment *segment = segment_at(link);

		if (segment->held || segment->synced)
			continue;
		segment->synced = segment_sync(spool->dir_fd, segment->id);
		any = true;
	}
	if (any && fsync(spool->dir_fd) != 0)
		spool->status.write_failures++;
}

static void pack_segment(Spool *spool, GList *link, Parcel *parcel)
{
	const struct segment *segment = segment_at(link);
	g_autoptr(GError) error = NULL;
	g_autoptr(GBytes) content = load(spool, segment, &error);
	struct segment_census census = { .damaged = 1 };

	if (content)
		census = segment_sift(content, parcel->body);
	else if (g_error_matches(error, TALLY_ERROR, TALLY_ERROR_OVERLOADED))
		return;
	/* Marked, so that a segment which is only partly damaged is counted once. */
	if (census.damaged && !segment->damaged)
		note_damage(spool, segment, census.damaged);
	segment_at(link)->damaged = census.damaged;
	if (!census.batches) {
		discard(spool, link);
		return;
	}

	struct parcel_part part = { segment->id, census.batches };
	g_array_append_val(parcel->parts, part);
	parcel->batches += census.batches;
}

static Parcel *parcel_new(void)
{
	Parcel *parcel = g_new0(Parcel, 1);

	parcel->body = g_byte_array_new();
	parcel->parts = g_array_new(false, false, sizeof(struct parcel_part));
	return parcel;
}

Parcel *spool_parcel(Spool *spool, size_t max_bytes)
{
	g_autoptr(Parcel) parcel = parcel_new();

	for (GList *link = spool->segments.head, *next; link; link = next) {
		next = link->next;
		if (segment_at(link)->times_set_aside)
			continue;
		if (parcel->batches && (parcel->batches >= PARCEL_BATCHES ||
					parcel->body->len + segment_at(link)->bytes > max_bytes))
			break;
		pack_segment(spool, link, parcel);
	}
	return parcel->batches ? g_steal_pointer(&parcel) : NULL;
}

static Parcel *parcel_of(Spool *spool, GList *link)
{
	g_autoptr(Parcel) parcel = parcel_new();

	if (link)
		pack_segment(spool, link, parcel);
	return parcel->batches ? g_steal_pointer(&parcel) : NULL;
}

Parcel *spool_parcel_newest(Spool *spool)
{
	GList *link = spool->segments.tail;

	while (link && segment_at(link)->times_set_aside)
		link = link->prev;
	return parcel_of(spool, link);
}

static bool is_likelier(const struct segment *a, const struct segment *b)
{
	return a->times_set_aside != b->times_set_aside ? a->times_set_aside < b->times_set_aside
							: a->bytes < b->bytes;
}

Parcel *spool_parcel_set_aside(Spool *spool)
{
	GList *best = NULL;

	for (GList *link = spool->segments.head; link; link = link->next)
		if (segment_at(link)->times_set_aside &&
		    (!best || is_likelier(segment_at(link), segment_at(best))))
			best = link;
	return parcel_of(spool, best);
}

void parcel_free(Parcel *parcel)
{
	if (!parcel)
		return;
	g_byte_array_unref(parcel->body);
	g_array_unref(parcel->parts);
	g_free(parcel);
}

/* NULL if it was stripped or dropped after its parcel was made. */
static GList *find(const Spool *spool, struct segment_id id)
{
	for (GList *link = spool->segments.head; link && segment_at(link)->id.number <= id.number;
	     link = link->next)
		if (segment_at(link)->id.number == id.number &&
		    segment_at(link)->id.stubs == id.stubs)
			return link;
	return NULL;
}

void spool_remove(Spool *spool, struct segment_id id)
{
	GList *link = find(spool, id);

	if (link)
		discard(spool, link);
}

void spool_refuse(Spool *spool, struct segment_id id)
{
	GList *link = find(spool, id);

	if (!link)
		return;
	if (id.stubs)
		discard(spool, link);
	else
		strip(spool, link);
}

void spool_set_aside(Spool *spool, struct segment_id id)
{
	GList *link = find(spool, id);

	if (link && !segment_at(link)->times_set_aside++)
		spool->status.set_aside += segment_at(link)->batches;
}

bool spool_redate(Spool *spool, struct segment_id id, int64_t tolerance_ns)
{
	GList *link = find(spool, id);
	struct segment *segment = link ? segment_at(link) : NULL;

	if (!segment || !segment->added_boot_ns)
		return false;

	int64_t added_unix_ns = tally_unix_ns() - (boot_ns() - segment->added_boot_ns);
	g_autoptr(GBytes) content = load(spool, segment, NULL);
	g_autoptr(GBytes) moved =
		content ? segment_redate(content, added_unix_ns, tolerance_ns) : NULL;

	if (!moved)
		return false;
	account(spool, segment, -1);
	g_bytes_unref(segment->held);
	*segment = (struct segment){ id, g_bytes_get_size(moved), 1, g_bytes_ref(moved) };
	account(spool, segment, 1);
	settle(spool);
	return true;
}

struct spool_status spool_status(const Spool *spool)
{
	struct spool_status status = spool->status;
	uint64_t unseen = status.set_aside;

	status.oldest = status.next;
	for (const GList *link = spool->segments.head;
	     link && (unseen || status.oldest == status.next); link = link->next) {
		const struct segment *segment = segment_at(link);

		if (segment->times_set_aside) {
			status.newest_set_aside = segment->id.number;
			unseen -= segment->batches;
		} else {
			status.oldest = MIN(status.oldest, segment->id.number);
		}
	}
	return status;
}
