package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// ticksPerSecond is the unit of /proc on every architecture that Go supports.
const ticksPerSecond = 100

// cpuOf returns the seconds of CPU that a process has used, with those of its children that have ended.
func cpuOf(pid int) (float64, error) {
	data, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 0, err
	}
	// The program's name, in brackets, may hold spaces.
	stat := string(data)
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	var user, system, childUser, childSystem float64
	_, err = fmt.Sscan(strings.Join(fields[11:15], " "), &user, &system, &childUser, &childSystem)
	return (user + system + childUser + childSystem) / ticksPerSecond, err
}

// cpuOfFamily is cpuOf with the children that still run. One that ends meanwhile is left out.
func cpuOfFamily(pid int) (total float64) {
	for _, member := range append(childrenOf(pid), pid) {
		used, _ := cpuOf(member)
		total += used
	}
	return total
}

// childrenOf leaves out those of a thread that ends meanwhile.
func childrenOf(pid int) (children []int) {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, list := range lists {
		data, _ := os.ReadFile(list)
		for field := range strings.FieldsSeq(string(data)) {
			child, _ := strconv.Atoi(field)
			children = append(children, child)
		}
	}
	return children
}

// peakOf returns the most MiB that a process has had resident.
func peakOf(pid int) (float64, error) { return statusOf(pid, "VmHWM") }

// residentOfChildren returns the MiB that a process's children have resident now. One that ends meanwhile holds nothing.
func residentOfChildren(pid int) (total float64) {
	for _, child := range childrenOf(pid) {
		// Until a child has started its program, it shows its parent's memory.
		if command, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", child)); strings.Contains(string(command), "--child") {
			resident, _ := statusOf(child, "VmRSS")
			total += resident
		}
	}
	return total
}

// statusOf returns one of a process's sizes, in MiB.
func statusOf(pid int, field string) (float64, error) {
	data, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(data), field+":")
	var kibibytes float64
	_, err = fmt.Sscan(rest, &kibibytes)
	return kibibytes / 1024, err
}

// sizeOf returns the MiB that a SQLite database takes, with its log.
func sizeOf(database string) (float64, error) {
	files, err := filepath.Glob(database + "*")
	if err != nil {
		return 0, err
	}
	var size int64
	for _, file := range files {
		info, err := os.Stat(file)
		if err != nil {
			return 0, err
		}
		size += info.Size()
	}
	return float64(size) / mebibyte, nil
}
