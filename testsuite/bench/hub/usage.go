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

// cpuOf returns the seconds of CPU that a process has used.
func cpuOf(pid int) (float64, error) {
	data, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 0, err
	}
	// The program's name, in brackets, may hold spaces.
	stat := string(data)
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	var user, system float64
	_, err = fmt.Sscan(fields[11]+" "+fields[12], &user, &system)
	return (user + system) / ticksPerSecond, err
}

// peakOf returns the most MiB that a process has had resident.
func peakOf(pid int) (float64, error) { return statusOf(pid, "VmHWM") }

// residentOfChildren returns the MiB that a process's children have resident now.
func residentOfChildren(pid int) float64 {
	// A thread or a child that ends meanwhile holds nothing, so no error matters.
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	var total float64
	for _, list := range lists {
		data, _ := os.ReadFile(list)
		for field := range strings.FieldsSeq(string(data)) {
			// Until a child has started its program, it shows its parent's memory.
			if command, _ := os.ReadFile("/proc/" + field + "/cmdline"); !strings.Contains(string(command), "--child") {
				continue
			}
			child, _ := strconv.Atoi(field)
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
