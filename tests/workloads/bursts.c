/*
 * Writes one variable exactly as often as it is told. It prints the variable's address, and then
 * for each line "NAME N" takes NAME as its comm, makes N writes, and prints "done".
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

static volatile long watched;

int main(void)
{
	char line[64];

	setvbuf(stdout, NULL, _IOLBF, 0);
	printf("%p\n", (void *)&watched);
	while (fgets(line, sizeof(line), stdin)) {
		char *number = line + strcspn(line, " ");
		long writes = strtol(number, NULL, 10);

		*number = '\0';
		prctl(PR_SET_NAME, line);
		while (writes-- > 0)
			watched = writes;
		puts("done");
	}
	return 0;
}
