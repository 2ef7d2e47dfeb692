/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What fi_getinfo offers, and what it refuses. */
#include <arpa/inet.h>
#include <rdma/providers/fi_prov.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/time.h>

#include "api/sizes.h"
#include "bed/rma.h"
#include "fi/compat.h"

/* libfabric sets it when a utility provider looks for one to build on. */
#define CORE_PROVIDERS_ONLY (UINT64_C(1) << 59)

struct fi_provider *fi_prov_ini(void);

static struct fi_info *get_info(const char *node, const char *service,
				uint64_t flags, struct fi_info *hints)
{
	struct fi_info *info;

	cr_assert_eq(bed_getinfo(node, service, flags, hints, &info), 0);
	fi_freeinfo(hints);
	return info;
}

static int answer(const char *node, uint64_t flags, struct fi_info *hints)
{
	struct fi_info *info;
	int err = bed_getinfo(node, NULL, flags, hints, &info);

	if (!err)
		fi_freeinfo(info);
	fi_freeinfo(hints);
	return err;
}

static void assert_addr(const void *addr, size_t len, const char *host,
			uint16_t port)
{
	const struct sockaddr_in6 *in6 = addr;
	const struct sockaddr_in *in = addr;
	char text[INET6_ADDRSTRLEN];
	bool is_v4;

	cr_assert(addr);
	is_v4 = in->sin_family == AF_INET;
	cr_assert_eq(len, is_v4 ? sizeof(*in) : sizeof(*in6));
	inet_ntop(in->sin_family,
		  is_v4 ? (const void *)&in->sin_addr : &in6->sin6_addr, text,
		  sizeof(text));
	cr_assert_str_eq(text, host);
	cr_assert_eq(ntohs(in->sin_port), port);
}

static void assert_serves_mpi(const struct fi_info *info)
{
	const uint64_t caps = FI_MSG | FI_TAGGED | FI_SEND | FI_RECV |
			      FI_DIRECTED_RECV | FI_LOCAL_COMM | FI_REMOTE_COMM;

	cr_expect_eq(info->caps & caps, caps);
	cr_expect_eq(info->mode, 0);
	cr_expect_geq(info->ep_attr->max_msg_size, 1024 * MIB);
	cr_expect_neq(info->ep_attr->mem_tag_format, 0);
	cr_expect_eq(info->tx_attr->inject_size, INJECT_SIZE);
	cr_expect_eq(info->tx_attr->iov_limit, 4);
	cr_expect_eq(info->rx_attr->iov_limit, 4);
	cr_expect(info->tx_attr->msg_order & info->rx_attr->msg_order &
		  FI_ORDER_SAS);
	/* With no hints at all, every capability is listed. */
	cr_expect_eq(info->domain_attr->mr_mode,
		     info->caps & FI_RMA ? BED_MR_MODE : 0);
	cr_expect_eq(info->domain_attr->cq_data_size, 8);
	cr_expect_eq(info->domain_attr->data_progress, FI_PROGRESS_MANUAL);
	cr_expect_eq(info->domain_attr->resource_mgmt, FI_RM_ENABLED);
	cr_expect(info->domain_attr->name && info->fabric_attr->name);
	cr_expect_null(info->fabric_attr->prov_name);
	cr_expect_leq(info->src_addrlen, FI_NAME_MAX);
	cr_assert(info->nic && info->nic->link_attr && info->nic->device_attr);
	cr_expect_eq(info->nic->link_attr->state, FI_LINK_UP);
}

BED_TEST(getinfo, every_entry_has_what_mpi_needs, 1)
{
	struct fi_info *all = get_info(NULL, NULL, 0, NULL), *copy;

	assert_addr(all->src_addr, all->src_addrlen, world_addr(), 0);
	/* MPI takes the first, so the connected endpoints come after. */
	cr_assert_eq(all->ep_attr->type, FI_EP_RDM);
	for (const struct fi_info *info = all; info; info = info->next) {
		assert_serves_mpi(info);
		cr_assert(info->ep_attr->type == FI_EP_RDM || !info->next ||
			  info->next->ep_attr->type == FI_EP_MSG);
	}
	copy = fi_dupinfo(all);
	fi_freeinfo(all);
	assert_serves_mpi(copy);
	fi_freeinfo(copy);
}

BED_TEST(getinfo, the_hints_of_an_mpi_library_are_met_and_echoed, 1)
{
	static const enum fi_threading levels[] = {
		FI_THREAD_SAFE, FI_THREAD_FID, FI_THREAD_DOMAIN,
		FI_THREAD_COMPLETION, FI_THREAD_ENDPOINT
	};

	for (size_t i = 0; i < BED_COUNT(levels); i++) {
		enum fi_av_type av_type = i % 2 ? FI_AV_MAP : FI_AV_TABLE;
		struct fi_info *hints = bed_hints(), *info;

		hints->mode = FI_CONTEXT | FI_CONTEXT2;
		hints->tx_attr->msg_order = FI_ORDER_SAS;
		hints->rx_attr->msg_order = FI_ORDER_SAS;
		hints->tx_attr->op_flags = FI_COMPLETION;
		hints->rx_attr->op_flags = FI_COMPLETION;
		hints->domain_attr->threading = levels[i];
		hints->domain_attr->av_type = av_type;
		hints->domain_attr->cq_data_size = 4;
		hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
		hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR |
					      FI_MR_ALLOCATED | FI_MR_PROV_KEY;
		info = get_info(NULL, NULL, 0, hints);
		assert_serves_mpi(info);
		cr_expect_eq(info->domain_attr->threading, levels[i]);
		cr_expect_eq(info->domain_attr->av_type, av_type);
		cr_expect(info->tx_attr->op_flags & info->rx_attr->op_flags &
			  FI_COMPLETION);
		fi_freeinfo(info);
	}
}

BED_TEST(getinfo, only_the_primary_capabilities_asked_for_are_reported, 1)
{
	struct fi_info *hints = bed_hints(), *info;

	hints->caps = FI_TAGGED;
	info = get_info(NULL, NULL, 0, hints);
	cr_expect_eq(info->caps & (FI_MSG | FI_TAGGED | FI_DIRECTED_RECV),
		     FI_TAGGED);
	cr_expect_eq(info->tx_attr->caps & ~info->caps, 0);
	cr_expect_eq(info->rx_attr->caps & ~info->caps, 0);
	fi_freeinfo(info);
}

#define EXPECT_ANSWER(field, value, expected)                              \
	do {                                                               \
		struct fi_info *hints_ = bed_hints();                      \
		hints_->field = (value);                                   \
		cr_expect_eq(answer(NULL, 0, hints_), expected, "%s = %s", \
			     #field, #value);                              \
	} while (0)
#define EXPECT_REFUSED(field, value) EXPECT_ANSWER(field, value, -FI_ENODATA)
#define EXPECT_LIMIT(field)                             \
	do {                                            \
		EXPECT_ANSWER(field, info->field, 0);   \
		EXPECT_REFUSED(field, info->field + 1); \
	} while (0)

BED_TEST(getinfo, what_is_not_offered_is_refused, 1)
{
	EXPECT_REFUSED(caps, FI_TAGGED | FI_HMEM);
	EXPECT_REFUSED(caps, FI_MSG | FI_MULTICAST);
	EXPECT_REFUSED(caps, FI_COLLECTIVE | FI_MULTICAST);
	EXPECT_REFUSED(tx_attr->caps, FI_TRIGGER);
	EXPECT_REFUSED(addr_format, FI_ADDR_PSMX);
	EXPECT_REFUSED(ep_attr->type, FI_EP_DGRAM);
	EXPECT_REFUSED(ep_attr->protocol, FI_PROTO_UDP);
	EXPECT_REFUSED(tx_attr->comp_order, FI_ORDER_STRICT);
	EXPECT_REFUSED(domain_attr->name, strdup("elsewhere"));
	EXPECT_REFUSED(fabric_attr->name, strdup("elsewhere"));
	cr_expect_eq(answer(NULL, CORE_PROVIDERS_ONLY, bed_hints()),
		     -FI_ENODATA);
}

BED_TEST(getinfo, limits_may_be_asked_for_but_not_exceeded, 1)
{
	struct fi_info *info = get_info(NULL, NULL, 0, bed_hints());

	EXPECT_ANSWER(tx_attr->inject_size, 16384, 0);
	EXPECT_REFUSED(tx_attr->inject_size, 16385);
	EXPECT_LIMIT(tx_attr->iov_limit);
	EXPECT_LIMIT(rx_attr->iov_limit);
	EXPECT_LIMIT(ep_attr->max_msg_size);
	EXPECT_LIMIT(domain_attr->max_ep_tx_ctx);
	EXPECT_LIMIT(domain_attr->cq_data_size);
	EXPECT_ANSWER(tx_attr->size, info->tx_attr->size, 0);
	EXPECT_ANSWER(rx_attr->size, info->rx_attr->size, 0);
	EXPECT_ANSWER(domain_attr->name, strdup(info->domain_attr->name), 0);
	EXPECT_ANSWER(fabric_attr->name, strdup(info->fabric_attr->name), 0);
	/* An entry must be accepted as hints, too. */
	cr_expect_eq(answer(NULL, 0, info), 0);
}

#define RMA_CAPS (FI_RMA | FI_READ | FI_WRITE | BED_REMOTE | FI_FENCE)

BED_TEST(getinfo, rma_and_fences_come_only_when_asked_for, 1)
{
	struct fi_info *info = get_info(NULL, NULL, 0, bed_rma_hints());
	struct fi_info *hints = bed_rma_hints();

	cr_expect_eq(info->caps & RMA_CAPS, RMA_CAPS);
	cr_expect_eq(info->tx_attr->caps & RMA_CAPS, RMA_CAPS & ~BED_REMOTE);
	cr_expect_eq(info->rx_attr->caps & RMA_CAPS, FI_RMA | BED_REMOTE);
	cr_expect_eq(info->domain_attr->mr_mode, BED_MR_MODE);
	cr_expect_eq(info->domain_attr->mr_iov_limit, 256);
	cr_expect_eq(info->tx_attr->rma_iov_limit, 1024);
	cr_expect_eq(info->tx_attr->iov_limit, 4);
	cr_expect_eq(info->tx_attr->inject_size, INJECT_SIZE);
	cr_expect_eq(info->tx_attr->msg_order & (FI_ORDER_RAW | FI_ORDER_WAR |
						 FI_ORDER_WAW | FI_ORDER_SAW),
		     0);
	cr_expect_eq(answer(NULL, 0, info), 0);

	hints->caps = FI_TAGGED;
	info = get_info(NULL, NULL, 0, hints);
	cr_expect_eq(info->caps & RMA_CAPS, 0);
	cr_expect_eq(info->domain_attr->mr_mode, 0);
	fi_freeinfo(info);

	info = get_info(NULL, NULL, 0, fi_allocinfo());
	cr_expect(!(info->caps & FI_RMA) && !info->domain_attr->mr_mode);
	fi_freeinfo(info);

	hints = bed_rma_hints();
	hints->caps = FI_RMA | FI_READ;
	info = get_info(NULL, NULL, 0, hints);
	cr_expect_eq(info->caps & RMA_CAPS, FI_RMA | FI_READ);
	fi_freeinfo(info);
}

BED_TEST(getinfo, an_application_may_promise_unified_progress, 1)
{
	struct fi_info *hints = bed_hints();
	struct bed_node *a, *b = bed_open();

	hints->domain_attr->control_progress = RS_FI_PROGRESS_UNIFIED;
	a = bed_open(.hints = hints);
	cr_expect_eq(a->info->domain_attr->control_progress,
		     RS_FI_PROGRESS_UNIFIED);
	bed_transfer(a, b, 8);

	/* libfabric 2 calls this field "progress". */
	hints = bed_hints();
	hints->domain_attr->data_progress = RS_FI_PROGRESS_UNIFIED;
	a = bed_open(.hints = hints);
	cr_expect_eq(a->info->domain_attr->data_progress,
		     RS_FI_PROGRESS_UNIFIED);
	bed_transfer(a, b, 8);
}

BED_TEST(getinfo, either_ip_family_may_be_asked_for, 1)
{
	/* FI_SOCKADDR_IP, since libfabric 2.3. */
	const uint32_t either = 17;
	struct fi_info *hints = bed_hints(), *info;

	hints->addr_format = either;
	info = get_info(NULL, NULL, 0, fi_dupinfo(hints));
	cr_expect_eq(info->addr_format, FI_SOCKADDR_IN);
	fi_freeinfo(info);
	info = get_info(world_addr6(), NULL, FI_SOURCE, hints);
	cr_expect_eq(info->addr_format, FI_SOCKADDR_IN6);
	fi_freeinfo(info);
}

/* That is Intel MPI's first call. */
BED_TEST(getinfo, a_caller_that_names_no_version_gets_the_list, 1)
{
	struct fi_info *info;

	BED_MUST(fi_prov_ini()->getinfo(0, NULL, NULL, 0, NULL, &info));
	assert_serves_mpi(info);
	fi_freeinfo(info);
}

BED_TEST(getinfo, no_capabilities_stand_for_all_that_the_modes_allow, 1)
{
	struct fi_info *hints = bed_rma_hints(), *all, *info;

	hints->caps = 0;
	all = get_info(NULL, NULL, 0, NULL);
	info = get_info(NULL, NULL, 0, hints);
	cr_expect_eq(info->caps, all->caps);
	fi_freeinfo(info);
	info = get_info(NULL, NULL, 0, fi_allocinfo());
	assert_serves_mpi(info);
	fi_freeinfo(info);
	fi_freeinfo(all);
}

#define EXPECT_GRANTED(field, value)                              \
	do {                                                      \
		struct fi_info *info_ = bed_hints();              \
		info_->field = (value);                           \
		info_ = get_info(NULL, NULL, 0, info_);           \
		cr_expect_geq(info_->field, value, "%s", #field); \
		fi_freeinfo(info_);                               \
	} while (0)

BED_TEST(getinfo, an_answer_is_never_less_than_its_hint, 1)
{
	EXPECT_GRANTED(tx_attr->rma_iov_limit, 4);
	EXPECT_GRANTED(domain_attr->mr_cnt, 1000);
	EXPECT_GRANTED(rx_attr->size, 100000);
}

#define EXPECT_REASON(field, value, reason)                      \
	do {                                                     \
		bed_capture_stderr();                            \
		EXPECT_REFUSED(field, value);                    \
		cr_expect(strstr(bed_captured_stderr(), reason), \
			  "%s lacks its reason", #field);        \
	} while (0)

BED_TEST(getinfo, one_who_chose_us_hears_which_size_is_too_large, 1)
{
	bed_capture_stderr();
	unsetenv("FI_PROVIDER");
	EXPECT_REFUSED(tx_attr->iov_limit, 5);
	setenv("FI_PROVIDER", "rdmastor", 1);
	/* MPI libraries try this first. */
	EXPECT_REFUSED(caps, FI_TAGGED | FI_HMEM);
	cr_expect_str_empty(bed_captured_stderr());

	EXPECT_REASON(tx_attr->iov_limit, 5,
		      "tx_attr->iov_limit is 5, and the most is 4");
	EXPECT_REASON(tx_attr->size, SIZE_MAX, "tx_attr->size is ");
	EXPECT_REASON(domain_attr->cq_data_size, 9, "cq_data_size is 9");
	EXPECT_REASON(domain_attr->cq_cnt, SIZE_MAX, "cq_cnt is ");
	EXPECT_REASON(addr_format, FI_SOCKADDR_IB, "FI_SOCKADDR_IB");
}

BED_TEST(getinfo, an_open_domain_or_fabric_narrows_the_answer, 1)
{
	struct bed_node *a = bed_open(.host = world_addr6());
	struct fid_domain foreign = { 0 };
	struct fi_info *hints = bed_hints(), *info;

	hints->domain_attr->domain = a->domain;
	hints->fabric_attr->fabric = a->fabric;
	info = get_info(NULL, NULL, 0, hints);
	assert_addr(info->src_addr, info->src_addrlen, world_addr6(), 0);
	cr_expect_eq(info->domain_attr->domain, a->domain);
	cr_expect_eq(info->fabric_attr->fabric, a->fabric);
	fi_freeinfo(info);
	EXPECT_REFUSED(domain_attr->domain, &foreign);
}

static void assert_honours_node_and_service(const char *host, uint32_t format)
{
	struct fi_info *info = get_info(host, "4711", FI_SOURCE, bed_hints());
	struct fi_info *hints = bed_hints();

	assert_addr(info->src_addr, info->src_addrlen, host, 4711);
	cr_expect_null(info->dest_addr);
	cr_expect_eq(info->addr_format, format);
	fi_freeinfo(info);

	info = get_info(host, "4712", 0, bed_hints());
	assert_addr(info->dest_addr, info->dest_addrlen, host, 4712);
	assert_addr(info->src_addr, info->src_addrlen, host, 0);

	/* Given back as hints, both addresses hold. */
	info = get_info(NULL, NULL, 0, info);
	assert_addr(info->dest_addr, info->dest_addrlen, host, 4712);
	fi_freeinfo(info);

	hints->addr_format = format;
	info = get_info(NULL, "4713", FI_SOURCE, hints);
	assert_addr(info->src_addr, info->src_addrlen, host, 4713);
	fi_freeinfo(info);
}

BED_TEST(getinfo, node_and_service_name_the_source_or_the_destination, 1)
{
	assert_honours_node_and_service(world_addr(), FI_SOCKADDR_IN);
	assert_honours_node_and_service(world_addr6(), FI_SOCKADDR_IN6);
}

static void expect_string_to_name(const char *format, const char *host)
{
	struct bed_node *a = bed_open(.host = host);
	struct sockaddr_in6 name;
	size_t len = sizeof(name);
	struct fi_info *info;
	char node[128];
	fi_addr_t addr;

	snprintf(node, sizeof(node), format, host);
	info = get_info(node, NULL, FI_SOURCE, bed_hints());
	assert_addr(info->src_addr, info->src_addrlen, host, 7471);
	fi_freeinfo(info);
	info = get_info(node, NULL, FI_NUMERICHOST, bed_hints());
	assert_addr(info->dest_addr, info->dest_addrlen, host, 7471);
	fi_freeinfo(info);
	cr_assert_eq(fi_av_insertsvc(a->av, node, NULL, &addr, 0, NULL), 1);
	BED_MUST(fi_av_lookup(a->av, addr, &name, &len));
	assert_addr(&name, len, host, 7471);
}

BED_TEST(getinfo, a_node_may_be_an_address_string, 1)
{
	static const char *const bad[] = {
		"fi_sockaddr_in://[::1]:7",
		"fi_sockaddr_in6://[::1:7",
		"fi_sockaddr_in6://[::1]7",
		"fi_sockaddr_ib://127.0.0.1:7",
		"fi_sockaddr_in://127.0.0.1:65536",
	};
	struct fi_info *info;

	expect_string_to_name("fi_sockaddr_in://%s:7471", world_addr());
	expect_string_to_name("fi_sockaddr://%s:7471?qos=3", world_addr());
	expect_string_to_name("fi_sockaddr_in6://[%s]:7471/", world_addr6());

	info = get_info("fi_sockaddr_in6://:7471", NULL, FI_SOURCE,
			bed_hints());
	assert_addr(info->src_addr, info->src_addrlen, world_addr6(), 7471);
	fi_freeinfo(info);
	for (size_t i = 0; i < BED_COUNT(bad); i++)
		cr_expect_eq(answer(bad[i], FI_NUMERICHOST, bed_hints()),
			     -FI_ENODATA, "%s", bad[i]);
	cr_expect_eq(bed_getinfo("fi_sockaddr_in://127.0.0.1:7", "8", 0, NULL,
				 &info),
		     -FI_ENODATA);
}

BED_TEST(getinfo, node_and_service_override_the_address_in_the_hints, 1)
{
	struct fi_info *info = get_info(world_addr6(), "1", FI_SOURCE, NULL);

	info->addr_format = FI_FORMAT_UNSPEC;
	free(info->fabric_attr->name);
	info->fabric_attr->name = NULL;
	/* A service alone leaves the host as it is. */
	info = get_info(NULL, "2", 0, info);
	assert_addr(info->src_addr, info->src_addrlen, world_addr6(), 2);

	info->addr_format = FI_FORMAT_UNSPEC;
	free(info->fabric_attr->name);
	info->fabric_attr->name = NULL;
	info = get_info(world_addr(), "3", FI_SOURCE, info);
	assert_addr(info->src_addr, info->src_addrlen, world_addr(), 3);

	/* What is ignored need not be valid. */
	info->dest_addr = strdup("");
	info = get_info(world_addr(), "4", 0, info);
	assert_addr(info->dest_addr, info->dest_addrlen, world_addr(), 4);
	fi_freeinfo(info);

	info = get_info("::", "5", FI_SOURCE, bed_hints());
	assert_addr(info->src_addr, info->src_addrlen, world_addr6(), 5);
	fi_freeinfo(info);
}

static void expect_selection(const char *variable, const char *value, int err)
{
	setenv(variable, value, 1);
	bed_capture_stderr();
	cr_expect_eq(answer(NULL, 0, bed_hints()), err, "%s=%s", variable,
		     value);
	cr_expect_eq(!strstr(bed_captured_stderr(), variable), !err);
	unsetenv(variable);
}

BED_TEST(getinfo, settings_old_and_new_select_the_ports, 1)
{
	static const char *const variables[][2] = {
		{ "FI_RDMASTOR_IFACE", "FI_RDMASTOR_DEVICE" },
		{ "FI_VERBS_IFACE", "FI_VERBS_DEVICE_NAME" },
	};
	struct fi_info *info = get_info(NULL, NULL, 0, NULL);

	world_need_device("it selects among ports");
	setenv("FI_PROVIDER", "rdmastor", 1);
	unsetenv("FI_RDMASTOR_IFACE");
	for (size_t i = 0; i < BED_COUNT(variables); i++) {
		expect_selection(variables[i][0], "rdma0", 0);
		expect_selection(variables[i][0], "ib0, rdma", 0);
		expect_selection(variables[i][0], "rdma00,,", -FI_ENODATA);
		expect_selection(variables[i][1], info->domain_attr->name, 0);
		expect_selection(variables[i][1], "hfi1", -FI_ENODATA);
	}
	setenv("FI_VERBS_IFACE", "ib0", 1);
	setenv("FI_VERBS_DEVICE_NAME", "hfi1", 1);
	expect_selection("FI_RDMASTOR_IFACE", "any", 0);
	fi_freeinfo(info);
}

BED_TEST(getinfo, old_settings_are_named_once_when_a_domain_opens, 1)
{
	static bool has_run;
	const char *log;

	setenv("FI_VERBS_GID_IDX", "3", 1);
	setenv("FI_OFI_RXM_MSG_TX_SIZE", "3", 1);
	setenv("FI_MR_CACHE_MONITOR", "memhooks", 1);
	setenv("FI_UNIVERSE_SIZE", "64", 1);
	setenv("FI_OFI_RXM_DATA_AUTO_PROGRESS", "1", 1);
	bed_capture_stderr();
	cr_assert_eq(answer(NULL, 0, bed_hints()), 0);
	cr_expect_str_empty(bed_captured_stderr());

	bed_capture_stderr();
	cr_expect_eq(bed_open()->info->domain_attr->data_progress,
		     FI_PROGRESS_AUTO);
	log = bed_captured_stderr();
	cr_expect(has_run || (strstr(log, "FI_VERBS_GID_IDX") &&
			      strstr(log, "FI_OFI_RXM_MSG_TX_SIZE") &&
			      strstr(log, "FI_MR_CACHE_MONITOR")),
		  "%s", log);
	cr_expect(!strstr(log, "UNIVERSE") && !strstr(log, "PROGRESS"));
	has_run = true;

	bed_capture_stderr();
	bed_open();
	cr_expect_str_empty(bed_captured_stderr());
}

static void catch (int signal)
{
}

/* On a real device, rdma_cm waits for the route to the destination. */
BED_TEST(getinfo, caught_signals_make_no_call_fail, 1)
{
	struct itimerval often = { .it_interval.tv_usec = 500,
				   .it_value.tv_usec = 500 };
	struct sigaction action = { .sa_handler = catch };

	cr_assert(!sigaction(SIGALRM, &action, NULL));
	cr_assert(!setitimer(ITIMER_REAL, &often, NULL));
	for (int i = 0; i < 50; i++)
		cr_assert_eq(answer(world_addr(), 0, bed_hints()), 0);
	cr_assert(!setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL));
}

BED_TEST(getinfo, an_address_with_no_rdma_port_is_refused, 1)
{
	cr_expect_eq(answer(world_addr_no_rdma(), FI_SOURCE, bed_hints()),
		     -FI_ENODATA);
	cr_expect_eq(answer(world_addr_no_rdma(), 0, bed_hints()), -FI_ENODATA);
	cr_expect_eq(answer("no address", FI_NUMERICHOST, bed_hints()),
		     -FI_ENODATA);
}

BED_TEST(getinfo, a_bad_setting_fails_with_a_line_that_names_it, 1)
{
	static const char *const settings[][2] = {
		{ "INTERFACE_CREDITS", "0" },
		{ "PEER_CREDITS", "many" },
		{ "CONN_SENDS", "4x" },
		{ "RX_WINDOW", "2" },
		{ "RX_RESERVE", "-1" },
		{ "EAGER_LIMIT", "4095" },
		{ "RNR_RETRY", "8" },
		{ "MR_CACHE_SIZE", "-1" },
		{ "WINDOWS", "0" },
		{ "WINDOW_TYPE", "4" },
		{ "FMR_MAPPINGS", "some" },
		{ "LINGER", "18446744073709551617" },
	};

	for (size_t i = 0; i < BED_COUNT(settings); i++) {
		bed_set(settings[i][0], settings[i][1]);
		bed_capture_stderr();
		cr_expect_lt(answer(NULL, 0, bed_hints()), 0);
		cr_expect(strstr(bed_captured_stderr(), settings[i][0]), "%s",
			  settings[i][0]);
		bed_set(settings[i][0], "");
	}
	cr_expect_eq(answer(NULL, 0, bed_hints()), 0);
}

/* Returns what is printed about a mistyped, a foreign and a bad setting. */
static const char *ask_with_bad_settings(uint64_t flags)
{
	struct fi_info *hints = bed_hints(), *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;

	bed_capture_stderr();
	bed_set("PEER_CREDIT", "8");
	setenv("FI_VERBS_GID_IDX", "1", true);
	bed_set("RX_WINDOW", "16");
	BED_MUST(bed_getinfo(NULL, NULL, flags, hints, &info));
	fabric = bed_fabric(info);
	BED_MUST(fi_domain(fabric, info, &domain, NULL));
	BED_MUST(fi_close(&domain->fid));
	bed_set("RX_WINDOW", "many");
	cr_expect_eq(fi_domain(fabric, info, &domain, NULL), -FI_EINVAL);
	BED_MUST(fi_close(&fabric->fid));
	fi_freeinfo(info);
	cr_expect_eq(bed_getinfo(NULL, NULL, flags, hints, &info), -FI_ENODATA);
	fi_freeinfo(hints);
	return bed_captured_stderr();
}

BED_TEST(getinfo, nothing_is_printed_until_a_caller_is_not_quiet, 1)
{
	const char *log = ask_with_bad_settings(FI_RDMASTOR_QUIET);

	cr_expect_str_empty(log);
	log = ask_with_bad_settings(0);
	cr_expect(strstr(log, "PEER_CREDIT is not a setting"), "%s", log);
	cr_expect(strstr(log, "ignores FI_VERBS_GID_IDX"), "%s", log);
	cr_expect(strstr(log, "\"many\" is not"), "%s", log);
	log = ask_with_bad_settings(FI_RDMASTOR_QUIET);
	cr_expect(strstr(log, "\"many\" is not"), "%s", log);
}
