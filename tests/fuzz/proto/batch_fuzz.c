/* The input as a packed batch, and as an upload. What decodes must be safe to use. */
#include "tally/audit/audit.h"
#include "tally/profile/batches.h"
#include "tally/profile/profile.h"
#include "tests/support/fuzz.h"

static void check_facts(void *context, uint32_t label_set, const struct tally_facts *facts)
{
	g_assert(label_set < ((const TallyBatch *)context)->n_label_sets);
}

static void use(GBytes *packed)
{
	g_autoptr(TallyBatch) batch = tally_batch_decode(packed, NULL);

	if (!batch)
		return;

	g_autoptr(TallyAudit) audit = tally_audit_new();
	g_autoptr(TallyProfile) profile = tally_profile_new();

	tally_audit_add_batch(audit, batch->message);

	g_autoptr(TallyAuditResult) result = tally_audit_evaluate(audit);

	json_decref(tally_audit_write_json(result));
	tally_facts_of_label_sets(batch, 0, check_facts, batch);
	tally_profile_add_batch(profile, batch, tally_str(batch->message->readings[0]->event));

	g_autoptr(GBytes) small = tally_batch_pack_stub(batch->message);
	g_autoptr(TallyBatch) stub = tally_batch_decode(small, NULL);

	g_assert(stub);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autoptr(GBytes) input = g_bytes_new(data, size);
	g_autoptr(TallyUpload) upload = tally_upload_open(input, MIB);

	use(input);
	tally_upload_accept_export(upload, NULL, NULL);
	for (GBytes *packed; (packed = tally_upload_next(upload, NULL)); g_bytes_unref(packed))
		use(packed);
	return 0;
}
