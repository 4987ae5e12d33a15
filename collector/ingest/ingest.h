/* The way in: uploads are checked whole, stored, and then acknowledged. Any thread. */
#pragma once

#include "collector/ingest/push.h"
#include "collector/store/store.h"
#include "tally/http/http.h"

typedef struct Ingest Ingest;

/* `host_bytes_per_s` limits each host's rate of upload; 0 for no limit. */
Ingest *ingest_new(Store *store, uint64_t host_bytes_per_s);
void ingest_free(Ingest *ingest);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Ingest, ingest_free)

/* Before the server starts. Each batch that is stored anew is then shown to it, on any thread. */
typedef void (*ingest_observer)(void *context, const TallyBatch *batch);
void ingest_observe(Ingest *ingest, ingest_observer observer, void *context);

/* POST /v1/batches. */
void ingest_add_routes(Ingest *ingest, TallyServer *server);

/* Of ingest_upload()'s batches together, decompressed. They are decoded a few at a time. */
#define INGEST_MAX_MADE_BYTES (1024 * MIB)

/*
 * Stores an upload, which is tally_upload_encode()'s output or several joined, and replies to
 * `request` as POST /v1/batches does, except that all of it is stored or none, which is an error.
 * For routes that make batches of something else, under a new run id. A host token's scope applies.
 */
bool ingest_upload(Ingest *ingest, TallyRequest *request, GBytes *body, GError **error);

/* Of a push's profiles, those that the store will never take, such as ones that are too old. */
struct ingest_rejections {
	size_t count;
	char *reason; /* of the first; the caller frees it */
};

/*
 * Has `read` add the request's profiles to a push, and stores them. The caller replies. Nothing is
 * stored if `read` fails, and after any other failure a resend stores the rest. It fails if all are
 * rejected, or if any is and `rejections` is NULL. A host token's scope applies.
 */
typedef bool (*ingest_push_reader)(Push *push, const TallyRequest *request, GError **error);
bool ingest_push(Ingest *ingest, TallyRequest *request, const char *capture,
		 ingest_push_reader read, struct ingest_rejections *rejections, GError **error);

void ingest_metrics(Ingest *ingest, GString *out);
