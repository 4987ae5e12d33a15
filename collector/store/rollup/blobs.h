/* Fetches the summaries that manifests name, in one round trip, and checks them. */
#pragma once

#include "collector/store/rollup/manifest.h"

typedef struct Blobs Blobs;

Blobs *blobs_new(void);
void blobs_free(Blobs *blobs);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Blobs, blobs_free)

void blobs_want(Blobs *blobs, const Manifest *manifest, struct manifest_blob blob);
size_t blobs_count(const Blobs *blobs);
bool blobs_fetch(Blobs *blobs, Store *store, const struct store_query *query, GError **error);
/* NULL if it was missing or damaged, or if the bucket has been built again. */
GBytes *blobs_get(const Blobs *blobs, const Manifest *manifest, struct manifest_blob blob);
