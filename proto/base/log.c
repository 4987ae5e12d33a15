#include "tally/base/log.h"

#include <stdio.h>

#include "tally/base/text.h"
#include "tally/base/units.h"

#define FIRST_PAUSE_NS (10 * NS_PER_S)
#define LONGEST_PAUSE_NS (600 * NS_PER_S)

G_LOCK_DEFINE_STATIC(limits);

static void write_line(const char *domain, GLogLevelFlags level, const char *message, void *unused)
{
	if (g_log_writer_default_would_drop(level, domain))
		return;

	g_autofree char *text = tally_text_message(message);

	fprintf(stderr, "%s: %s%s\n", g_get_prgname(),
		level & G_LOG_LEVEL_WARNING ? "warning: " : "", text);
}

void tally_log_init(const char *program)
{
	g_set_prgname(program);
	g_log_set_default_handler(write_line, NULL);
}

/* Whether this warning is to be logged. If so, `before` is the state that it summarises. */
static bool is_due(struct tally_log_limit *limit, int64_t now_ns, struct tally_log_limit *before)
{
	G_LOCK(limits);
	*before = *limit;

	int64_t since_ns = now_ns - limit->logged_ns;
	bool due = !limit->pause_ns || since_ns >= limit->pause_ns;
	bool anew = !limit->pause_ns || since_ns >= 2 * LONGEST_PAUSE_NS;

	if (due)
		*limit = (struct tally_log_limit){
			now_ns, anew ? FIRST_PAUSE_NS : MIN(2 * limit->pause_ns, LONGEST_PAUSE_NS)
		};
	else
		limit->skipped++;
	G_UNLOCK(limits);
	return due;
}

void tally_warn_limited(struct tally_log_limit *limit, const char *format, ...)
{
	int64_t now_ns = tally_monotonic_ns();
	struct tally_log_limit before;
	va_list arguments;

	if (!is_due(limit, now_ns, &before))
		return;

	g_autoptr(GString) text = g_string_new(NULL);

	va_start(arguments, format);
	g_string_append_vprintf(text, format, arguments);
	va_end(arguments);
	if (before.skipped) {
		int64_t since_ns = (now_ns - before.logged_ns) / NS_PER_S * NS_PER_S;
		g_autofree char *summary = g_strdup_printf(
			" (and %s more in the last %s)", tally_digits_grouped(before.skipped).text,
			tally_duration_text(since_ns).text);

		/* Before the remedy, which has a line of its own. */
		g_string_insert(text, (gssize)strcspn(text->str, "\n"), summary);
	}
	g_warning("%s", text->str);
}

bool tally_log_limit_reset(struct tally_log_limit *limit)
{
	G_LOCK(limits);

	bool had_warned = limit->pause_ns;

	*limit = (struct tally_log_limit){ 0 };
	G_UNLOCK(limits);
	return had_warned;
}
