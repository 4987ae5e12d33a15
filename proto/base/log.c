#include "tally/base/log.h"

#include <stdio.h>
#include <string.h>

#include "tally/base/text.h"
#include "tally/base/units.h"

#define FIRST_PAUSE_NS (10 * NS_PER_S)
#define LONGEST_PAUSE_NS (600 * NS_PER_S)
#define QUIET_NS (2 * LONGEST_PAUSE_NS) /* after which a fault starts anew */
/* How often a fault may come back, or change its numbers, and still be logged at once. */
#define MAX_RETURNS 3
#define MAX_KINDS 128

/* Warnings whose texts differ only in their numbers and ids. */
struct kind {
	unsigned words_hash, last_text_hash;
	struct tally_log_limit limit;
};

G_LOCK_DEFINE_STATIC(limits);
G_LOCK_DEFINE_STATIC(kinds);

/* Whether this warning is to be logged. If so, `before` is the state that it summarises. */
static bool is_due(struct tally_log_limit *limit, int64_t now_ns, struct tally_log_limit *before)
{
	G_LOCK(limits);
	*before = *limit;

	int64_t since_ns = now_ns - limit->logged_ns;
	bool quiet = since_ns >= QUIET_NS;
	bool due = since_ns >= limit->pause_ns;

	if (due)
		*limit = (struct tally_log_limit){
			.logged_ns = now_ns,
			.pause_ns = quiet || !limit->pause_ns
					    ? FIRST_PAUSE_NS
					    : MIN(2 * limit->pause_ns, LONGEST_PAUSE_NS),
			.returns = quiet ? 0 : limit->returns,
			.ongoing = true,
		};
	else
		limit->skipped++;
	G_UNLOCK(limits);
	return due;
}

/* The text with a count of those that were left out before it; NULL if it is left out itself. */
static char *limited_text(struct tally_log_limit *limit, const char *message)
{
	int64_t now_ns = tally_monotonic_ns();
	struct tally_log_limit before;

	if (!is_due(limit, now_ns, &before))
		return NULL;
	if (!before.skipped)
		return g_strdup(message);

	int64_t since_ns = (now_ns - before.logged_ns) / NS_PER_S * NS_PER_S;
	/* The count goes before the remedy, which has a line of its own. */
	int length = (int)strcspn(message, "\n");

	return g_strdup_printf("%.*s (and %s more in the last %s)%s", length, message,
			       tally_digits_grouped(before.skipped).text,
			       tally_duration_text(since_ns).text, message + length);
}

void tally_warn_limited(struct tally_log_limit *limit, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *message = g_strdup_vprintf(format, arguments);
	va_end(arguments);

	g_autofree char *text = limited_text(limit, message);

	if (text)
		g_log(TALLY_LIMITED_LOG_DOMAIN, G_LOG_LEVEL_WARNING, "%s", text);
}

bool tally_log_limit_reset(struct tally_log_limit *limit)
{
	G_LOCK(limits);

	bool was_logged = limit->ongoing;

	limit->ongoing = false;
	if (was_logged && limit->returns < MAX_RETURNS)
		*limit =
			(struct tally_log_limit){ limit->logged_ns, .returns = limit->returns + 1 };
	G_UNLOCK(limits);
	return was_logged;
}

/* Leaves out each word that has a digit. */
static unsigned hash_words(const char *text)
{
	g_autoptr(GString) words = g_string_new(NULL);

	for (size_t length; *text; text += length) {
		length = MAX(strspn(text, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS), 1);
		if (strcspn(text, G_CSET_DIGITS) >= length)
			g_string_append_len(words, text, (gssize)length);
	}
	return g_string_hash(words);
}

/* While every place is in use, new kinds share one more. */
static struct kind *find_kind(unsigned words_hash)
{
	static struct kind kinds[MAX_KINDS + 1];
	int64_t now_ns = tally_monotonic_ns();
	struct kind *unused = NULL;

	for (struct kind *kind = kinds; kind < kinds + MAX_KINDS; kind++) {
		if (kind->words_hash == words_hash)
			return kind;
		if (!kind->limit.logged_ns || now_ns - kind->limit.logged_ns >= QUIET_NS)
			unused = kind;
	}
	if (!unused)
		return &kinds[MAX_KINDS];
	*unused = (struct kind){ words_hash };
	return unused;
}

static char *limited_by_kind(const char *message)
{
	unsigned words_hash = hash_words(message), text_hash = g_str_hash(message);

	G_LOCK(kinds);

	struct kind *kind = find_kind(words_hash);

	/* Other numbers may mean another fault, such as another line of a config file. */
	if (kind->last_text_hash != text_hash)
		tally_log_limit_reset(&kind->limit);
	kind->last_text_hash = text_hash;

	char *text = limited_text(&kind->limit, message);

	G_UNLOCK(kinds);
	return text;
}

static void write_line(const char *domain, GLogLevelFlags level, const char *message, void *unused)
{
	if (g_log_writer_default_would_drop(level, domain))
		return;

	bool is_limited = level & (G_LOG_LEVEL_WARNING | G_LOG_LEVEL_CRITICAL) &&
			  g_strcmp0(domain, TALLY_LIMITED_LOG_DOMAIN) != 0;
	g_autofree char *due = is_limited ? limited_by_kind(message) : g_strdup(message);
	g_autofree char *text = due ? tally_text_message(due) : NULL;

	if (text)
		fprintf(stderr, "%s: %s%s\n", g_get_prgname(),
			level & G_LOG_LEVEL_WARNING ? "warning: " : "", text);
}

void tally_log_init(const char *program)
{
	g_set_prgname(program);
	g_log_set_default_handler(write_line, NULL);
}
