/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* rdmastor-stat: shows what processes that use the provider are waiting for. */
#include <err.h>
#include <errno.h>
#include <getopt.h>
#include <stdlib.h>
#include <time.h>

#include "base/os.h"
#include "common/usage.h"
#include "stat/formats.h"
#include "stat/proc.h"

#define SHORTEST_INTERVAL 0.1
#define LONGEST_INTERVAL 86400.0

static const char usage[] =
	"Usage: rdmastor-stat [OPTION...] [PID]\n"
	"\n"
	"Shows the credits, queues and pools of a process that uses rdmastor, or of all\n"
	"that you can read, and says what is stuck and why. It works on a hung process.\n"
	"\n"
	"  -b, --brief             say only what is stuck or held back\n"
	"      --json              print JSON, on one line for each report\n"
	"      --prometheus        print Prometheus text\n"
	"  -i, --interval SECONDS  repeat at this interval\n"
	"  -c, --count N           stop after N reports, by default a second apart\n"
	"  -h, --help              print this\n"
	"\n"
	"Exits with 1 if PID cannot be read, and with 2 on bad usage. Without a PID, a\n"
	"process that cannot be read only gets a warning.\n";

enum format {
	TABLE,
	BRIEF = 'b',
	JSON = 'j',
	PROMETHEUS = 'p'
};

struct command {
	pid_t pid;
	enum format format;
	double interval;
	/* Zero for no end. */
	long count;
};

static int exit_status;

static double parse_interval(const char *text)
{
	char *end;
	double value = strtod(text, &end);

	if (*end || !(value >= SHORTEST_INTERVAL && value <= LONGEST_INTERVAL))
		errx(EXIT_USAGE,
		     "the interval is from %g to %g seconds, not '%s'",
		     SHORTEST_INTERVAL, LONGEST_INTERVAL, text);
	return value;
}

static void take_option(struct command *command, int option)
{
	switch (option) {
	case BRIEF:
	case JSON:
	case PROMETHEUS:
		if (command->format && command->format != (enum format)option)
			errx(EXIT_USAGE,
			     "choose one of --brief, --json and --prometheus");
		command->format = (enum format)option;
		break;
	case 'i':
		command->interval = parse_interval(optarg);
		break;
	case 'c':
		command->count = parse_positive("the count", optarg);
		break;
	case 'h':
		fputs(usage, stdout);
		exit(EXIT_SUCCESS);
	default:
		errx(EXIT_USAGE, "see rdmastor-stat --help");
	}
}

static struct command parse_command(int argc, char **argv)
{
	static const struct option options[] = {
		{ "brief", no_argument, NULL, BRIEF },
		{ "json", no_argument, NULL, JSON },
		{ "prometheus", no_argument, NULL, PROMETHEUS },
		{ "interval", required_argument, NULL, 'i' },
		{ "count", required_argument, NULL, 'c' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 }
	};
	struct command command = { 0 };
	int option;

	while ((option = getopt_long(argc, argv, "bi:c:h", options, NULL)) >= 0)
		take_option(&command, option);
	if (argc - optind > 1)
		errx(EXIT_USAGE, "give one PID, or none for all processes");
	if (optind < argc)
		command.pid = parse_positive("a PID", argv[optind]);
	if (command.interval <= 0) {
		command.interval = 1;
		command.count += !command.count;
	}
	return command;
}

static void complain(pid_t pid, int err)
{
	warnx("process %d %s", pid, proc_strerror(err));
}

/* Returns false if it has ended since the @earlier survey. */
static bool read_focus(pid_t pid, struct survey *survey,
		       const struct survey *earlier)
{
	int err = proc_read(pid, &survey->processes);

	for_each_process(then, earlier) {
		if (then->pid != pid)
			continue;
		if (!err && survey->processes->started_at != then->started_at)
			err = -ESRCH;
		if (err == -ESRCH || err == -ENODATA) {
			warnx("process %d has %s", pid,
			      err == -ESRCH ? "exited" : "closed its domains");
			return false;
		}
	}
	if (err) {
		complain(pid, err);
		exit_status = EXIT_FAILURE;
	}
	return !err;
}

/* Even for one process we read all, since its peers may be among them. */
static bool take_survey(pid_t pid, struct survey *survey,
			const struct survey *earlier)
{
	if (pid && !read_focus(pid, survey, earlier))
		return false;
	/* First, so that a slow survey makes no process look hung. */
	survey->now = rs_now();
	proc_survey(survey, pid ? NULL : complain);
	survey_link(survey, pid);
	return true;
}

static void print_time(void)
{
	time_t now = time(NULL);
	struct tm local;
	char text[32];

	if (localtime_r(&now, &local) &&
	    strftime(text, sizeof(text), "%F %T", &local))
		printf("--- %s\n", text);
}

static void print(const struct command *command, const struct survey *survey,
		  const struct survey *earlier)
{
	if (command->format == JSON) {
		print_json(stdout, survey);
	} else if (command->format == PROMETHEUS) {
		print_prometheus(stdout, survey);
		if (command->count != 1)
			putchar('\n');
	} else {
		if (command->count != 1)
			print_time();
		if (command->format == BRIEF)
			print_findings(stdout, survey);
		else
			print_table(stdout, survey, earlier);
	}
	if (fflush(stdout) || ferror(stdout))
		err(EXIT_FAILURE, "cannot write the report");
}

int main(int argc, char **argv)
{
	const struct command command = parse_command(argc, argv);
	struct survey earlier = { 0 }, survey = { 0 };

	for (long done = 1; take_survey(command.pid, &survey, &earlier);
	     done++) {
		print(&command, &survey, &earlier);
		if (done == command.count)
			break;
		survey_free(&earlier);
		earlier = survey;
		survey = (struct survey){ 0 };
		rs_await_fd(-1, earlier.now + (uint64_t)(command.interval *
							 (double)SECOND));
	}
	survey_free(&survey);
	survey_free(&earlier);
	return exit_status;
}
