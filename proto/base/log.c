#include "tally/base/log.h"

#include <stdio.h>

#include "tally/base/text.h"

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
