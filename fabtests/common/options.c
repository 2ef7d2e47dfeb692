/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Parses a command line, and prints its help, from a table of options. */
#include <ctype.h>
#include <getopt.h>

#include "common/harness.h"

#define MAX_OPTIONS 32
/* What getopt_long() returns for the first row, if that has a long flag. */
#define FIRST_LONG 256

static const char help_flags[] = "-h, --help";

size_t ft_parse_number(const char *flag, const char *text, size_t min,
		       size_t max)
{
	static const char units[] = "kmg";
	size_t value, unit = 1;
	const char *found;
	char *end;

	errno = 0;
	value = strtoul(text, &end, 10);
	found = *end ? strchr(units, tolower((unsigned char)*end)) : NULL;
	if (found) {
		unit <<= 10 * (found - units + 1);
		end++;
	}
	if (!isdigit((unsigned char)*text) || errno || *end ||
	    value > max / unit || value * unit < min)
		ft_usage_error("%s takes a number from %zu to %zu, not '%s'",
			       flag, min, max, text);
	return value * unit;
}

/* Returns the row's name, which its summary follows. */
static const char *const *row_at(const struct ft_choices *choices, size_t row)
{
	return (const void *)((const char *)choices->rows +
			      row * choices->row_size);
}

void ft_choose(struct ft_choices *choices, const char *name)
{
	size_t row = 0;

	while (strcmp(name, row_at(choices, row)[0]) != 0)
		if (++row == choices->count)
			ft_usage_error("there is no %s '%s'", choices->noun,
				       name);
	choices->chosen |= 1U << row;
	choices->last = row;
}

bool ft_is_chosen(const struct ft_choices *choices, size_t row)
{
	return !choices->chosen || choices->chosen & 1U << row;
}

static void print_choices(const struct ft_choices *choices)
{
	size_t width = 0;

	printf("\n%c%ss:\n", toupper(choices->noun[0]), choices->noun + 1);
	for (size_t row = 0; row < choices->count; row++)
		width = MAX(width, strlen(row_at(choices, row)[0]));
	for (size_t row = 0; row < choices->count; row++)
		printf("  %-*s  %s\n", (int)width, row_at(choices, row)[0],
		       row_at(choices, row)[1]);
}

static void print_option(const struct ft_option *option, int column)
{
	int used = printf("  %s %s", option->flag,
			  option->value ? option->value : "");

	printf("%*s", column - used, "");
	for (const char *c = option->help; *c; c++)
		printf("%c%*s", *c, *c == '\n' ? column : 0, "");
	putchar('\n');
}

static _Noreturn void show_help(const struct ft_command *command)
{
	size_t width = strlen(help_flags);
	const struct ft_option *option;

	for (option = command->options; option->flag; option++)
		width = MAX(width,
			    strlen(option->flag) +
				    (option->value ? strlen(option->value) + 1 :
						     0));
	printf("Usage: %s\n\n", command->usage);
	for (option = command->options; option->flag; option++)
		print_option(option, (int)width + 4);
	printf("  %-*s  show this help\n", (int)width, help_flags);
	if (command->notes)
		printf("\n%s\n", command->notes);
	if (command->listed)
		print_choices(command->listed);
	exit(0);
}

static void take_option(const struct ft_option *option, const char *value)
{
	if (option->on)
		*option->on = true;
	else if (option->text)
		*option->text = value;
	else if (option->choices)
		ft_choose(option->choices, value);
	else if (option->parse)
		option->parse(value);
	else
		*option->number.to = ft_parse_number(option->flag, value,
						     option->number.min,
						     option->number.max);
}

/* Returns the row for a result of getopt_long(), which has just read @word. */
static const struct ft_option *find_option(const struct ft_option *options,
					   int code, const char *word)
{
	if (code >= FIRST_LONG)
		return &options[code - FIRST_LONG];
	for (; options->flag; options++)
		if (options->flag[1] == code)
			return options;
	if (code == ':')
		ft_usage_error("%s needs a value", word);
	if (optopt && strncmp(word, "--", 2) != 0)
		ft_usage_error("unknown option '-%c'", optopt);
	ft_usage_error("unknown option '%s'", word);
}

char **ft_parse_options(const struct ft_command *command, int argc, char **argv)
{
	struct option longs[MAX_OPTIONS + 2] = { { "help", 0, NULL, 'h' } };
	char shorts[2 * MAX_OPTIONS + 3] = ":h", *next_short = shorts + 2;
	const struct ft_option *options = command->options;
	struct option *next_long = longs + 1;
	int code;

	for (int i = 0; options[i].flag; i++) {
		const char *flag = options[i].flag;
		bool has_value = options[i].value;

		ft_expect(i < MAX_OPTIONS, "there are too many options");
		if (flag[1] == '-')
			*next_long++ = (struct option){ flag + 2, has_value,
							NULL, FIRST_LONG + i };
		else
			next_short += sprintf(next_short, "%c%s", flag[1],
					      has_value ? ":" : "");
	}
	while ((code = getopt_long(argc, argv, shorts, longs, NULL)) != -1) {
		if (code == 'h')
			show_help(command);
		take_option(find_option(options, code, argv[optind - 1]),
			    optarg);
	}
	if (argc - optind > command->max_arguments)
		ft_usage_error("unexpected argument '%s'",
			       argv[optind + command->max_arguments]);
	return argv + optind;
}
