#include "collector/store/series.h"

#include "collector/store/pack.h"

void series_pack(const struct series *series, GString *out)
{
	pack_string(out, series->event);
	tally_varint_append(out, series->labels.n_labels);
	for (size_t i = 0; i < series->labels.n_labels; i++) {
		pack_string(out, series->labels.labels[i].name);
		pack_string(out, series->labels.labels[i].value);
	}
}

struct series series_unpack(struct cursor *cursor,
			    struct tally_label labels[static TALLY_MAX_LABELS])
{
	const char *event = cursor_string(cursor);
	uint64_t n_labels = cursor_varint(cursor);

	if (n_labels > TALLY_MAX_LABELS) {
		cursor->failed = true;
		n_labels = 0;
	}
	for (size_t i = 0; i < n_labels; i++) {
		labels[i].name = cursor_string(cursor);
		labels[i].value = cursor_string(cursor);
	}
	return (struct series){ event, { labels, n_labels } };
}
