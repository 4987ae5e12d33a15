#include "collector/store/sqlite/records.h"

#include "collector/store/pack.h"

void records_insert_source(Connection *connection, const Source *source, GBytes *identity)
{
	connection_run(connection,
		       "INSERT INTO sources (id, agent, capture, identity) VALUES (?, ?, ?, ?)",
		       VALUES(INTEGER(source_id(identity)), TEXT(source->agent),
			      TEXT(source->capture),
			      BLOB(g_bytes_get_data(identity, NULL), g_bytes_get_size(identity))));
}

void records_update_span(Connection *connection, uint64_t source, const Span *span)
{
	g_autoptr(GString) packed = g_string_new(NULL);

	span_pack(span, packed);
	connection_run(connection,
		       "UPDATE sources SET first_start = ?, last_start = ?, span = ? WHERE id = ?",
		       VALUES(INTEGER(span->view.first_start_ns), INTEGER(span->last_start_ns),
			      PACKED(packed), INTEGER(source)));
}

void records_insert_raw(Connection *connection, uint64_t source, int64_t start_ns,
			uint64_t sequence, const GString *body)
{
	connection_run(connection,
		       "INSERT INTO raw (source, start, sequence, body) VALUES (?, ?, ?, ?)",
		       VALUES(INTEGER(source), INTEGER(start_ns), INTEGER(sequence), PACKED(body)));
}

TallyBatch *records_unpack_raw(struct cursor body, GError **error)
{
	g_autoptr(GString) buffer = g_string_new(NULL);
	struct cursor section = unpack_section(&body, buffer);
	g_autoptr(GBytes) packed = g_bytes_new(section.at, section.left);
	TallyBatch *batch = section.left ? tally_batch_decode(packed, NULL) : NULL;

	if (!batch)
		unpack_fail(error, "raw batch");
	return batch;
}
