/* Rows that both ingest and a load write, in the transaction that they have begun. */
#pragma once

#include "collector/store/span.h"
#include "collector/store/sqlite/connection.h"

/* records_update_span() must follow. */
void records_insert_source(Connection *connection, const Source *source, GBytes *identity);
void records_update_span(Connection *connection, uint64_t source, const Span *span);
/* `body` is a section of the packed batch. */
void records_insert_raw(Connection *connection, uint64_t source, int64_t start_ns,
			uint64_t sequence, const GString *body);
/* The batch in such a body. NULL if it is damaged. */
TallyBatch *records_unpack_raw(struct cursor body, GError **error);
