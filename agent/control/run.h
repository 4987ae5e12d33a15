/* `tally-agent run`: the always-on agent. */
#pragma once

/* argv[0] is "run". Returns the exit status, after SIGINT or SIGTERM. */
int run_main(char **argv);
