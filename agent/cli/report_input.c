#include "agent/cli/report_input.h"

#include "agent/cli/batch_file.h"
#include "tally/audit/selection.h"
#include "tally/base/list.h"
#include "tally/base/text.h"

static void note_events(ReportInput *input, const Tally__Batch *message)
{
	for (size_t i = 0; i < message->n_readings; i++) {
		const Tally__Reading *reading = message->readings[i];
		const char *event = tally_str(reading->event);

		if (reading->flags & TALLY_FLAG(SAMPLED) &&
		    !g_ptr_array_find_with_equal_func(input->events, event, g_str_equal, NULL))
			tally_list_add(input->events, g_strdup(event));
		if (reading->kept && !input->first_with_samples)
			input->first_with_samples = g_strdup(event);
	}
}

/* What repeats of one measurement share: the capture, the host and the events. */
static void note_subject(ReportInput *input, const Tally__Batch *message)
{
	const char *capture = tally_str(message->capture);
	g_autoptr(GString) subject = g_string_new(NULL);

	g_string_printf(subject, "%s\n%s", capture, tally_str(message->host));
	for (size_t i = 0; i < message->n_readings; i++)
		g_string_append_printf(subject, "\n%s", tally_str(message->readings[i]->event));
	input->capture = input->capture ?: g_strdup(capture);
	input->subject = input->subject ?: g_strdup(subject->str);
	input->is_export |= message->exported;
	input->several_captures |= strcmp(input->capture, capture) != 0;
	input->several_subjects |= message->exported || strcmp(input->subject, subject->str) != 0;
}

static void note_labels(ReportInput *input, const TallyBatch *batch)
{
	g_autoptr(GHashTable) own = tally_batch_source_labels(batch);
	g_autoptr(GList) names = g_hash_table_get_keys(own);

	for (GList *name = names; name; name = name->next)
		g_hash_table_add(input->label_names, g_strdup(name->data));
	for (const char *const *name = batch->sample_labels; *name; name++)
		g_hash_table_add(input->label_names, g_strdup(*name));
}

static bool take_batch(void *context, const TallyBatch *batch, GError **error)
{
	ReportInput *input = context;
	const Tally__Batch *message = batch->message;
	void *run = batch_file_run_key(message);
	TallyAudit *audit = g_hash_table_lookup(input->runs, run);

	note_labels(input, batch);
	handover_add(input->handover, batch);

	g_autofree TallySelection *selection = tally_selection_new(batch, input->match);

	if (!selection)
		return true;
	if (input->lines)
		local_lines_add_batch(input->lines, batch);
	if (!audit) {
		audit = tally_audit_new();
		g_ptr_array_add(input->audits, audit);
		g_hash_table_insert(input->runs, run, audit);
	}
	note_subject(input, message);
	tally_audit_add_selection(audit, selection);
	tally_audit_add_selection(input->whole, selection);
	note_events(input, message);
	g_ptr_array_add(input->batches, tally_upload_encode(batch->packed));
	return true;
}

static bool check_match(const ReportInput *input, GError **error)
{
	g_autofree const char **known =
		(const char **)g_hash_table_get_keys_as_array(input->label_names, NULL);

	for (const char *const *label = tally_selector_labels(input->match); *label; label++) {
		const char *nearest = tally_text_nearest(*label, known);

		if (!g_hash_table_contains(input->label_names, *label))
			return tally_fail(error, TALLY_ERROR_INVALID,
					  "--match: %s has no label '%s'%s%s", input->path, *label,
					  nearest ? "\n  the nearest is " : "", nearest ?: "");
	}
	return input->batches->len || report_input_fail_to_match(input, error);
}

bool report_input_fail_to_match(const ReportInput *input, GError **error)
{
	return tally_fail(error, TALLY_ERROR_FAILED, "nothing in %s has the labels of --match",
			  input->path);
}

bool report_input_read(ReportInput *input, const char *path, const char *event,
		       const struct handover_settings *origin, GError **error)
{
	const struct batch_file_options options = { take_batch,	     input,	   event,
						    origin->capture, origin->host, origin->labels };

	input->path = path;
	input->batches = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
	input->audits = g_ptr_array_new_with_free_func((GDestroyNotify)tally_audit_free);
	input->whole = tally_audit_new();
	input->events = tally_list_new(g_free);
	input->label_names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	input->runs = g_hash_table_new(NULL, NULL);
	if (!batch_file_read(path, &options, &input->damage, error) || !check_match(input, error))
		return false;
	if (input->is_export && input->several_captures)
		return batch_file_refuse_captures(path, error);
	if (input->damage) {
		/* How much came after the damage is unknown, but it is at least one batch. */
		struct tally_audit_coverage gap = { .batches_missing = 1 };

		tally_audit_add_coverage(input->whole, &gap);
		tally_audit_add_coverage(input->audits->pdata[input->audits->len - 1], &gap);
	}
	return true;
}

void report_input_clear(ReportInput *input)
{
	g_clear_pointer(&input->match, tally_selector_free);
	g_clear_pointer(&input->handover, handover_free);
	g_clear_pointer(&input->lines, local_lines_free);
	g_clear_pointer(&input->batches, g_ptr_array_unref);
	g_clear_pointer(&input->audits, g_ptr_array_unref);
	g_clear_pointer(&input->whole, tally_audit_free);
	g_clear_pointer(&input->events, g_ptr_array_unref);
	g_clear_pointer(&input->capture, g_free);
	g_clear_pointer(&input->first_with_samples, g_free);
	g_clear_error(&input->damage);
	g_clear_pointer(&input->label_names, g_hash_table_unref);
	g_clear_pointer(&input->runs, g_hash_table_unref);
	g_clear_pointer(&input->subject, g_free);
}
