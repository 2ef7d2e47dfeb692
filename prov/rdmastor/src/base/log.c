/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "base/log.h"

#include "config.h"

struct fi_provider rs_provider = {
	.name = "rdmastor",
	.version = FI_VERSION(RS_VERSION_MAJOR, RS_VERSION_MINOR),
};
