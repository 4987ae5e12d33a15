/* Documents: one row for each write, of which the highest version counts. */
#pragma once

#include "collector/store/clickhouse/database.h"

bool ch_put_documents(void *self, const struct store_document *documents, size_t n_documents,
		      GError **error);
/* What the group_commit of documents calls. */
bool ch_documents_commit(void *self, void *const *requests, size_t n_requests, GError **error);

/* Appends a row of the table. */
void ch_document_write(const struct store_document *document, int64_t version, GString *rows);

bool ch_documents(void *self, const char *kind, const char *prefix, store_document_fn each,
		  void *context, GError **error);
