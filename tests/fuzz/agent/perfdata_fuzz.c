/* Any bytes as a perf.data file: each batch made from them must be valid, and be audited. */
#include "agent/perfdata/replay.h"
#include "tally/audit/audit.h"
#include "tests/support/fuzz.h"

static bool audit_batch(void *context, GBytes *packed, GError **error)
{
	g_autoptr(TallyBatch) batch = tally_batch_decode(packed, error);
	g_autoptr(TallyAudit) audit = tally_audit_new();

	if (!batch)
		g_error("an invalid batch: %s", (*error)->message);
	tally_audit_add_batch(audit, batch->message);

	g_autoptr(TallyAuditResult) result = tally_audit_evaluate(audit);

	json_decref(tally_audit_write_json(result));
	return true;
}

static void ignore(const char *domain, GLogLevelFlags level, const char *message, void *context)
{
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static unsigned handler;
	struct replay_options options = { .modified_ns = 1800000000 * NS_PER_S,
					  .take = audit_batch };
	g_autoptr(GBytes) bytes = g_bytes_new_static(data, size);
	g_autoptr(GError) error = NULL;

	handler = handler ?: g_log_set_handler(NULL, G_LOG_LEVEL_MESSAGE, ignore, NULL);
	replay_perf_file(bytes, &options, &error);
	return 0;
}
