#include "collector/api/pyroscope/push_call.h"

#include "collector/api/pyroscope/columns.h"

#define NAME_LABEL "__name__"

static void read_labels(struct pushed_pprof *pushed, Sender *sender, const Push__Series *series)
{
	pushed->cumulative = CUMULATIVE_ALLOCATIONS;
	for (size_t i = 0; i < series->n_labels; i++) {
		const Push__Label *label = series->labels[i];

		sender_add_label(sender, label->name, label->value);
		if (g_str_equal(label->name, NAME_LABEL) && *label->value)
			pushed->name = label->value;
		if (g_str_equal(label->name, CUMULATIVE_LABEL))
			pushed->cumulative = g_str_equal(label->value, "false") ? CUMULATIVE_NONE
										: CUMULATIVE_ALL;
	}
}

static bool add_series(Push *push, const Push__Series *series, GError **error)
{
	g_auto(Sender) sender = sender_new();
	struct pushed_pprof pushed = { { &sender } };

	read_labels(&pushed, &sender, series);
	for (size_t i = 0; i < series->n_samples; i++) {
		const Push__Sample *sample = series->samples[i];
		g_autoptr(GBytes) file =
			g_bytes_new_static(sample->raw_profile.data, sample->raw_profile.len);

		pushed.profile.id = *sample->id ? sample->id : NULL;
		if (!columns_add(push, &pushed, file, error))
			return false;
	}
	return true;
}

bool push_call_read(Push *push, const Push__Request *call, GError **error)
{
	for (size_t i = 0; i < call->n_series; i++) {
		if (!add_series(push, call->series[i], error)) {
			g_prefix_error(error, "series %zu: ", i + 1);
			return false;
		}
	}
	return true;
}
