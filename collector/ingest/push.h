/*
 * Turns the profiles that running processes keep sending into batches. They are imports, but a
 * source takes all those of one kind of sender, so a fleet that pushes for weeks makes few sources:
 *
 *   sums    one source for each host and service. The other labels go with the samples.
 *   levels  one for each set of labels, since they are averaged by source.
 *
 * Every id follows from what was sent. So no state is kept, any collector may take any request, and
 * the store's receipts make a resend count once.
 */
#pragma once

#include "collector/ingest/sender.h"
#include "tally/profile/import.h"

#define PUSH_MAX_BYTES (64 * MIB) /* of a request, and again of all that is gzipped inside it */
#define PUSH_UNNAMED_HOST "unknown"
#define PUSH_SDK_CAPTURE "sdk"
#define PUSH_OTLP_CAPTURE "otlp"

/* One request. */
typedef struct Push Push;

/* `pinned` names the labels that must be a source's own, as a host token's are; or is NULL. */
Push *push_new(const char *capture, const char *const *pinned, int64_t now_unix_ns);
void push_free(Push *push);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Push, push_free)

/* A new reference to the bytes, inflated if they are gzipped. */
GBytes *push_inflate(Push *push, GBytes *bytes, GError **error);

/* One event's part of a profile. */
struct push_profile {
	const Sender *sender;
	const char *event, *format;
	struct tally_import_push details;   /* but for its labels and its limit */
	int64_t start_unix_ns, duration_ns; /* 0 where unknown */
	uint64_t digest; /* of the bytes that it came in, which a resend has too */
	const char *id;	 /* that its sender gave it, or NULL */
};

/* A file of the profile's `format`, which is not gzipped. */
bool push_add_file(Push *push, const struct push_profile *profile, GBytes *file, GError **error);
/* Anything else. `parse` is like tally_import_parse(), and `input` is what it takes. */
typedef TallyImport *(*push_parser)(const struct tally_import_options *options, void *input,
				    GError **error);
bool push_add(Push *push, const struct push_profile *profile, push_parser parse, void *input,
	      GError **error);

/* Whether the sender's label belongs to its source, and not to its samples. */
bool push_is_own_label(const Push *push, const char *name, Tally__Aggregation aggregation);

/* Ends it, and gives its batches as an upload, which may be empty. */
GBytes *push_finish(Push *push, size_t *n_dropped_labels);
