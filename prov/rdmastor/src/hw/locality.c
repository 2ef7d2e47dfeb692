/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "hw/locality.h"

#include <ctype.h>
#include <fcntl.h>
#include <limits.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool join(char path[PATH_MAX], const char *dir, const char *name)
{
	return snprintf(path, PATH_MAX, "%s/%s", dir, name) < PATH_MAX;
}

static bool read_line(const char *dir, const char *name, char *line,
		      size_t size)
{
	char path[PATH_MAX];
	int fd = join(path, dir, name) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	ssize_t len;

	if (fd < 0)
		return false;
	len = read(fd, line, size - 1);
	close(fd);
	if (len <= 0)
		return false;
	line[len] = '\0';
	line[strcspn(line, "\n")] = '\0';
	return true;
}

static bool resolve_link(const char *dir, const char *link,
			 char target[PATH_MAX])
{
	char path[PATH_MAX];

	return join(path, dir, link) && realpath(path, target);
}

/* Parses a hexadecimal number of at most @max that is followed by @end. */
static bool parse_field(const char **text, char end, unsigned long max,
			unsigned long *value)
{
	char *after;

	if (!isxdigit((unsigned char)**text))
		return false;
	*value = strtoul(*text, &after, 16);
	*text = after + 1;
	return *after == end && *value <= max;
}

/* A PCI function's folder has a name such as 0000:3b:00.1. */
static bool parse_pci_address(struct rs_locality *locality, const char *name)
{
	unsigned long domain, bus, slot, function;

	if (!parse_field(&name, ':', UINT32_MAX, &domain) ||
	    !parse_field(&name, ':', UINT8_MAX, &bus) ||
	    !parse_field(&name, '.', UINT8_MAX, &slot) ||
	    !parse_field(&name, '\0', UINT8_MAX, &function))
		return false;
	/* fi_pci_attr has only 16 bits for the domain. */
	if (domain <= UINT16_MAX)
		locality->bus = (struct fi_bus_attr){
			.bus_type = FI_BUS_PCI,
			.attr.pci = { (uint16_t)domain, (uint8_t)bus,
				      (uint8_t)slot, (uint8_t)function }
		};
	return true;
}

/* A subfunction, or a virtio card, is some levels below its PCI function. */
static void find_pci_function(struct rs_locality *locality, const char *dir)
{
	char path[PATH_MAX], node[16], *slash;

	if (!resolve_link(dir, "device", path))
		return;
	while ((slash = strrchr(path, '/')) &&
	       !parse_pci_address(locality, slash + 1))
		*slash = '\0';
	if (slash && read_line(path, "numa_node", node, sizeof(node)) &&
	    isdigit((unsigned char)*node))
		locality->node = (int)strtol(node, NULL, 10);
}

void rs_locality_find(struct rs_locality *locality, struct ibv_device *device)
{
	const char *dir = device->ibdev_path;
	char card[IF_NAMESIZE + 1], path[PATH_MAX];

	*locality = (struct rs_locality){ .node = RS_NO_NODE };
	snprintf(locality->device, sizeof(locality->device), "%s",
		 ibv_get_device_name(device));
	if (!*dir)
		return;

	if (read_line(dir, "parent", card, sizeof(card))) {
		snprintf(locality->driver, sizeof(locality->driver),
			 "rdma_rxe");
		if (join(path, "/sys/class/net", card))
			find_pci_function(locality, path);
		return;
	}
	if (resolve_link(dir, "device/driver", path))
		snprintf(locality->driver, sizeof(locality->driver), "%s",
			 basename(path));
	find_pci_function(locality, dir);
}

bool rs_has_numa(void)
{
	char nodes[16];

	return read_line("/sys/devices/system/node", "online", nodes,
			 sizeof(nodes)) &&
	       strpbrk(nodes, "-,");
}

/* The kernel uses the higher of the interface's value and that of "all". */
static int ipv4_setting(const char *interface, const char *name)
{
	const char *const scopes[] = { "all", interface };
	char dir[64], value[16];
	int highest = 0;

	for (size_t i = 0; i < RS_ARRAY_SIZE(scopes); i++) {
		/* An alias, such as ib0:1, has its interface's settings. */
		snprintf(dir, sizeof(dir), "/proc/sys/net/ipv4/conf/%.*s",
			 (int)strcspn(scopes[i], ":"), scopes[i]);
		if (read_line(dir, name, value, sizeof(value)) &&
		    *value - '0' > highest)
			highest = *value - '0';
	}
	return highest;
}

bool rs_interface_hears_own_host(const char *interface)
{
	const int strict = 1;

	return ipv4_setting(interface, "accept_local") &&
	       ipv4_setting(interface, "rp_filter") != strict;
}
