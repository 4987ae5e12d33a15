/*
 * The batch codec. A batch that tally_batch_decode() returns is valid: every index is in range,
 * every limit below holds, and each reading's samples add up to its facts.
 */
#pragma once

#include "tally.pb-c.h"
#include "tally/base/labels.h"
#include "tally/base/units.h"
#include "tally/wire/event.h"

#define TALLY_WIRE_VERSION 2
#define TALLY_ID_BYTES 16

#define TALLY_MAX_UPLOAD_BYTES (64 * MIB)    /* a request body */
#define TALLY_MAX_UNPACKED_BYTES (256 * MIB) /* the same, decompressed */
#define TALLY_MAX_BATCH_BYTES (32 * MIB)     /* one batch, decompressed */
#define TALLY_MAX_WINDOW_NS (NS_PER_S * 3600 * 24 * 366)
#define TALLY_MAX_STACK_DEPTH 1024
#define TALLY_MAX_LABELS 32	  /* of a source, and again of its samples */
#define TALLY_MAX_LABEL_BYTES 256 /* also a host, capture, event or file name */
#define TALLY_MAX_STRING_BYTES 4096
#define TALLY_MAX_BUILD_ID_DIGITS 128
#define TALLY_MAX_READINGS 1024
#define TALLY_MAX_CPUS 8192
#define TALLY_ENDINGS (TALLY__ENDING__ENDING_LANGUAGE_ROOT + 1)
#define TALLY_RUNTIME_GAPS (TALLY__RUNTIME_GAP__RUNTIME_GAP_UNREADABLE + 1)
#define TALLY_FILE_KINDS (TALLY__FILE_KIND__FILE_KIND_JS + 1)

#define TALLY_AGGREGATION(name) TALLY__AGGREGATION__AGGREGATION_##name
#define TALLY_ENDING(name) TALLY__ENDING__ENDING_##name
#define TALLY_FLAG(name) ((uint64_t)TALLY__FLAG__FLAG_##name)
#define TALLY_FILE(name) TALLY__FILE_KIND__FILE_KIND_##name
#define TALLY_RUNTIME_GAP(name) TALLY__RUNTIME_GAP__RUNTIME_GAP_##name
#define TALLY_OUTCOME(name) TALLY__OUTCOME__OUTCOME_##name

/* Text in a decoded or built batch is always followed by a NUL. */
static inline const char *tally_str(ProtobufCBinaryData bytes)
{
	return bytes.len ? (const char *)bytes.data : "";
}

/* Borrows `text`, which may be NULL, for a field of a message. */
static inline ProtobufCBinaryData tally_bytes(const char *text)
{
	return (ProtobufCBinaryData){ text ? strlen(text) : 0, (uint8_t *)text };
}

/*
 * A file's executable segment: its ELF address, its size and where it lies in the file. In an
 * import it starts where its process had it.
 */
struct tally_mapping {
	uint64_t start, size, offset;
	const char *path, *build_id; /* as an import spelled them; otherwise NULL */
};

/* Set in the address of an imported frame that is known only by its offset in its file. */
#define TALLY_FILE_OFFSET (UINT64_C(1) << 62)

/*
 * Where a frame's code is. The strings are borrowed. In a decoded batch they are "" where there is
 * none, and functions that take one also accept NULL for that. Numbers are 0 where unknown.
 */
struct tally_function {
	Tally__FileKind kind;
	const char *build_id;
	const char *file;
	uint64_t start;
	const char *name; /* raw: not demangled */
	const char *source_file;
	uint32_t start_line;
	struct tally_mapping mapping; /* of `file`; no part of the function's identity */
};

struct tally_location {
	uint32_t function;
	uint32_t line; /* 0 where unknown */
	uint64_t address;
	bool inlined; /* into the frame that calls it */
};

/* Node 0 is the empty stack, and a parent comes before its children. */
struct tally_node {
	uint32_t parent;
	uint32_t location;
};

struct tally_sample {
	uint32_t node;
	uint32_t label_set;
	int32_t cpu; /* -1 where unknown */
	Tally__Ending ending;
	uint64_t count;
	uint64_t weight;
};

struct tally_samples {
	const struct tally_sample *rows;
	size_t n_rows;
};

/* What one label set counted of an event. The fields mean what a reading's do. */
struct tally_count {
	uint32_t label_set;
	uint64_t count, enabled_ns, running_ns, estimate, unscheduled_ns, sampled_ns;
};

/*
 * A decoded batch: the message, and its packed tables spelled out. Read-only; any thread.
 *
 * Both versions of the format decode to the same thing. In particular `message->imported` and each
 * reading's `weight_unit` are filled in, whether or not the bytes had them.
 */
typedef struct TallyBatch {
	const Tally__Batch *message;
	GBytes *packed; /* the message's bytes, not compressed */
	const struct tally_function *functions;
	const struct tally_location *locations;
	const struct tally_node *nodes;
	/* The names of its samples' labels, "cpu" among them, sorted and NULL-terminated. */
	const char *const *sample_labels;
	const struct tally_label_set *label_sets;
	const struct tally_samples *samples; /* one for each reading */
	size_t n_functions, n_locations, n_nodes, n_label_sets;
	struct TallyArena *arena;
} TallyBatch;

TallyBatch *tally_batch_decode(GBytes *packed, GError **error);
void tally_batch_free(TallyBatch *batch);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TallyBatch, tally_batch_free)

/* The unit of an event that was sent or stored without one, as in version 1. */
const char *tally_infer_unit(const char *event, u128 kept, u128 kept_weight);

/* Row `row` of a reading's counts by label set, of which there are `n_counter_label_set`. */
struct tally_count tally_reading_count(const Tally__Reading *reading, size_t row);
/* The part of its kept weight that scaling added, over all label sets. */
u128 tally_reading_estimated_weight(const Tally__Reading *reading);

GBytes *tally_batch_pack(const Tally__Batch *message);

/* The batch without its stacks, packed: what it had kept is counted as dropped. */
GBytes *tally_batch_pack_stub(const Tally__Batch *message);

/*
 * The reading that stands for `event` in profiles and counter series, or -1. An event may be
 * asked for twice, and copies are never summed: this is the first sampled one, else the first.
 */
int tally_batch_find_reading(const Tally__Batch *message, const char *event);

/* "[no stack]", "[truncated]" or NULL: the frame that goes outermost on a stack that ends so. */
const char *tally_ending_marker(Tally__Ending ending);

/* True for host, agent and capture, which every source has. */
bool tally_label_is_builtin(const char *name);
/* The sample labels of every batch of version 1, in the form of TallyBatch.sample_labels. */
extern const char *const tally_version_1_labels[];
/* Whether it is letters, digits and _, with no digit first, so that a selector can name it. */
bool tally_label_name_is_valid(const char *name);
/* Checks one of a source's own labels, as from --label. */
bool tally_label_check(const char *name, const char *value, GError **error);
/* Checks a capture's name: letters, digits and "._-:", so that it needs no quoting in a URL. */
bool tally_capture_name_check(const char *name, GError **error);

/* One packed batch as an upload: a zstd frame with a checksum. Uploads may be concatenated. */
GBytes *tally_upload_encode(GBytes *packed);

GBytes *tally_upload_encode_part(const Tally__ExportPart *part);

/* What to say to someone who gives an export to anything but its readers. */
#define TALLY_NOT_FOR_EXPORTS                                                                      \
	"this is an export, whose data a store cannot take in again\n  serve it with "             \
	"tally-collector --open FILE"

/* Reads the batches of an upload one by one, holding one at a time. Keeps a reference to it. */
typedef struct TallyUpload TallyUpload;

TallyUpload *tally_upload_open(GBytes *upload, uint64_t max_unpacked_bytes);
/* Lets the upload be an export, and gives its parts to `each`, if that is not NULL, as they come.
 */
typedef bool (*tally_part_fn)(void *context, const Tally__ExportPart *part, GError **error);
void tally_upload_accept_export(TallyUpload *upload, tally_part_fn each, void *context);
/* The next packed batch. NULL at the end, and with `error` set if the upload is malformed. */
GBytes *tally_upload_next(TallyUpload *upload, GError **error);
void tally_upload_free(TallyUpload *upload);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TallyUpload, tally_upload_free)
