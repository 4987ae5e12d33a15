/* tally-agent: picks the subcommand. */
#include <signal.h>
#include <stdio.h>

#include "agent/cli/commands.h"
#include "agent/control/run.h"
#include "tally/base/log.h"
#include "tally/base/text.h"
#include "tally/base/version.h"

static const struct command {
	const char *name;
	int (*main)(char **argv);
	const char *summary;
} commands[] = {
	{ "run", run_main, "Profile this host all the time, and send it to a collector" },
	{ "stat", stat_main, "Count events of a command, a process or the host" },
	{ "record", record_main, "Sample their stacks into a file or a collector" },
	{ "report", report_main, "Show and audit a recording, or a perf.data file" },
	{ "diff", diff_main, "Compare two recordings, and fail if the second costs more" },
	{ "list", list_main, "List the events that open here" },
	{ "doctor", doctor_main, "Check permissions, and test this kernel's counters" },
};

static void print_help(FILE *out)
{
	fputs("Usage:\n  tally-agent COMMAND [OPTION...]\n\n"
	      "A profiler whose numbers tally: it says what was counted, kept and missing.\n\n"
	      "Commands:\n",
	      out);
	for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
		fprintf(out, "  %-8s %s\n", commands[i].name, commands[i].summary);
	fputs("\nExamples:\n"
	      "  tally-agent stat -- gzip -k big.log\n"
	      "  tally-agent record -- ./app && tally-agent report run.tally\n"
	      "  tally-agent run --collector http://127.0.0.1:7470\n\n"
	      "tally-agent COMMAND --help lists a command's options, and --version gives the "
	      "version.\n",
	      out);
}

static int refuse(const char *word)
{
	const char *names[G_N_ELEMENTS(commands) + 1] = { 0 };
	g_autoptr(GError) error = NULL;

	for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
		names[i] = commands[i].name;

	const char *nearest = tally_text_nearest(word, names);

	if (nearest)
		tally_error_set(&error, TALLY_ERROR_INVALID,
				"there is no command '%s'\n  did you mean '%s'?", word, nearest);
	else
		tally_error_set(&error, TALLY_ERROR_INVALID,
				"there is no command '%s'\n  tally-agent --help lists them", word);
	return tally_error_print(error);
}

int main(int argc, char **argv)
{
	tally_log_init("tally-agent");
	/* A reader that goes away is an error to report, after the recording is safe. */
	signal(SIGPIPE, SIG_IGN);
	if (argc < 2) {
		print_help(stderr);
		return EXIT_USAGE;
	}
	if (argc == 3 && strcmp(argv[1], "help") == 0) {
		argv[1] = argv[2];
		argv[2] = (char *)"--help";
	}
	if (g_strv_contains((const char *[]){ "--help", "-h", "help", NULL }, argv[1])) {
		print_help(stdout);
		return EXIT_SUCCESS;
	}
	if (strcmp(argv[1], "--version") == 0) {
		puts("tally-agent " TALLY_VERSION);
		return EXIT_SUCCESS;
	}
	for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
		if (strcmp(argv[1], commands[i].name) == 0)
			return commands[i].main(argv + 1);
	return refuse(argv[1]);
}
