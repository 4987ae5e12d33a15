/* The answer to one upload: what became of each batch, and where to see the result. */
#pragma once

#include "collector/store/store.h"
#include "tally/http/http.h"

typedef struct Receipts Receipts;

Receipts *receipts_new(void);
void receipts_free(Receipts *receipts);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Receipts, receipts_free)

/* How many have the outcome. If any has, it sets `reason` to the first one's. */
size_t receipts_count(const Receipts *receipts, Tally__Outcome outcome, const char **reason);

/* Takes the item's reason. */
void receipts_add(Receipts *receipts, struct store_item *item);
/* Fails with the reason of the first batch that is not in the store. */
bool receipts_check(const Receipts *receipts, GError **error);
/* An UploadReply for a client that accepts protobuf, else JSON. */
void receipts_reply(const Receipts *receipts, TallyRequest *request);
