/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The FI_RDMASTOR_* settings. options.c has their ranges and their help. */
#ifndef RS_BASE_OPTIONS_H
#define RS_BASE_OPTIONS_H

#include "base/util.h"

/* Bounds that the wire format shares with the settings. */
#define RS_MIN_RX_CREDITS 3U
#define RS_MAX_RX_CREDITS 1024U
#define RS_INJECT_SIZE 4096U
#define RS_MAX_EAGER_LIMIT (1U << 20)

#define RS_DEFAULT_MAX_PEERS 4096U
#define RS_RAW_PEER_CREDITS 32U
#define RS_MAX_PEER_CREDITS 256U
#define RS_MAX_WINDOWS 16384U

/* White space, independent of the locale. */
#define RS_SPACES " \t\n\v\f\r"
/* Between the words of a list. */
#define RS_SEPARATORS "," RS_SPACES

/* The default of unexpected_limit: as much as there is free memory. */
#define RS_LIMIT_AUTO UINT32_MAX

/* FI_RDMASTOR_WINDOW_TYPE: type 2 MWs for transfers, type 1 for the rest. */
#define RS_WINDOWS_BOTH 3

struct rs_options {
	unsigned int interface_credits;
	unsigned int peer_credits;
	unsigned int conn_sends;
	unsigned int rx_window;
	unsigned int rx_reserve;
	unsigned int srq;
	unsigned int shm;
	unsigned int max_peers;
	unsigned int eager_limit;
	unsigned int header_keys;
	unsigned int offer_limit;
	unsigned int unexpected_budget;
	unsigned int unexpected_limit;
	unsigned int mr_cache_size;
	unsigned int windows;
	unsigned int window_type;
	unsigned int relaxed_ordering;
	unsigned int fmr_mappings;
	unsigned int nearest;
	unsigned int tos;
	unsigned int ack_timeout;
	unsigned int rnr_retry;
	unsigned int connect_timeout;
	unsigned int peer_timeout;
	unsigned int path_lifetime;
	unsigned int linger;
	unsigned int auto_progress;
	unsigned int stats;
	/* From the domain's tx_attr->size; for raw endpoints. */
	unsigned int raw_credits;
	/* The user has set these, so they are not raised to suit the use. */
	bool has_max_peers;
	bool has_peer_credits;
	bool has_interface_credits;
	bool has_windows;
	/* The environment's own string, or the default. */
	const char *path_dir;
};

/* Makes the settings known to libfabric, and so to "fi_info -e". */
void rs_options_define(void);

/* Reads the environment. Logs every bad value, and then fails. */
int rs_options_load(struct rs_options *options);

/* Raises max_peers to hold @peers, unless the user has set it. */
void rs_options_expect_peers(struct rs_options *options, size_t peers);

/*
 * Raw endpoints with deep queues take so many peers' places each, since a CQ
 * that cannot grow is sized by max_peers.
 */
unsigned int rs_options_raw_share(const struct rs_options *options);

/* On failure *@value is as it was. */
bool rs_options_parse_switch(const char *text, unsigned int *value);

struct rs_names {
	const char *variable;
	/* Separated by commas. NULL selects everything. */
	const char *list;
};

/* The ports that may be used: those that both lists name. */
struct rs_selection {
	struct rs_names iface;
	struct rs_names device;
};

struct rs_selection rs_options_selection(void);

#define RS_RAILS_VARIABLE "FI_RDMASTOR_RAILS"
#define RS_MAX_RAILS 8

struct rs_rail_name {
	char device[64];
	/* Zero if it was not given. */
	uint8_t port;
};

/* FI_RDMASTOR_RAILS. For "auto" and for "none", @count is zero. */
struct rs_rail_names {
	const char *text;
	bool is_auto;
	size_t count;
	struct rs_rail_name at[RS_MAX_RAILS];
};

/* Logs a bad value, and then fails. */
int rs_options_load_rails(struct rs_rail_names *names);
/* Logs nothing, and takes a bad value for "none". */
struct rs_rail_names rs_options_rails(void);
bool rs_rail_name_means(const struct rs_rail_name *name, const char *device,
			uint8_t port);

/* Logs each FI_RDMASTOR_* variable that is not a setting. */
void rs_options_check_names(void);
/* The same, for one NAME=VALUE. Returns false if it has logged. */
bool rs_options_check_name(const char *entry);

struct rs_variable {
	char name[48];
};

struct rs_setting {
	struct rs_variable variable;
	/* The value is @text, or @number if that is NULL. */
	const char *text;
	uint64_t number;
	bool is_default;
	bool is_bad;
};

/* Reads one setting, and logs nothing. Returns false past the last. */
bool rs_options_get(size_t index, struct rs_setting *setting);

/* migrate.c. The caller clamps the results to each setting's range. */
void rs_migrate_settings(struct rs_options *options);
struct rs_selection rs_migrate_selection(void);
/* FI_UNIVERSE_SIZE, or zero. As in ofi_rxm, it is an estimate, not a limit. */
unsigned int rs_migrate_peers(void);

/* Logs those that have no effect: once, and in a job only at rank 0. */
void rs_migrate_name_ignored(void);

#endif
