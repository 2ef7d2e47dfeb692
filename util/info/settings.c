/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/options.h"
#include "checks.h"
#include "report.h"

/* The installed provider would warn of these again. */
static void drop_misspelt_names(void)
{
	char **kept = environ;

	for (char **entry = environ; *entry; entry++)
		if (rs_options_check_name(*entry))
			*kept++ = *entry;
	*kept = NULL;
}

static void show(const struct rs_setting *setting)
{
	enum grade grade = setting->is_default ? GOOD : NOTE;
	const char *remark = setting->is_default ? "" : " (not the default)";

	if (setting->text)
		finding(grade, "%s=%s%s", setting->variable.name, setting->text,
			remark);
	else
		finding(grade, "%s=%ju%s", setting->variable.name,
			(uintmax_t)setting->number, remark);
}

void check_settings(struct rs_options *options)
{
	struct rs_setting setting;

	heading("Settings, with sizes in bytes and times in milliseconds");
	drop_misspelt_names();
	findings_from_log(WARNING);
	rs_migrate_name_ignored();
	findings_from_log(NOTE);
	rs_options_load(options);
	findings_from_log(FAULT);
	for (size_t i = 0; rs_options_get(i, &setting); i++) {
		if (setting.is_bad)
			unsetenv(setting.variable.name);
		else
			show(&setting);
	}
	rs_options_load(options);
}
