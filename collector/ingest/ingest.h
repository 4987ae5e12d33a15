/* The way in: uploads are checked whole, stored, and then acknowledged. Any thread. */
#pragma once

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

void ingest_metrics(Ingest *ingest, GString *out);
