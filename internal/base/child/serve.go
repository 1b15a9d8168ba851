package child

import (
	"encoding/gob"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"strconv"
	"syscall"
)

// flag starts a child's arguments. The job's name and the limit on memory follow it.
const flag = "--child"

// collector is the variable that sets the pace of Go's garbage collector.
const collector = "GOGC"

// Serve returns at once, unless this process was started as the job's child.
// Then it works until its parent ends or lets it go, and exits.
func (j Job[In, Out]) Serve() {
	if len(os.Args) != 4 || os.Args[1] != flag || os.Args[2] != j.Name {
		return
	}
	memory, err := strconv.ParseInt(os.Args[3], 10, 64)
	exitOn(err)
	exitOn(os.Unsetenv(collector))
	// Its heap is mostly what the linked packages set up, which the default pace would scan after every few requests.
	debug.SetGCPercent(200)
	// The collector works harder near the limit, so that garbage does not count against the work.
	debug.SetMemoryLimit(memory / 4 * 3)
	limitSelf(memory)
	// A terminal signals the whole process group, but the parent decides when work ends.
	signal.Notify(make(chan os.Signal, 1), os.Interrupt, syscall.SIGTERM)

	replies := gob.NewEncoder(os.Stdout)
	os.Stdout = os.Stderr
	messages := make(chan toChild[In])
	go j.work(messages, replies)
	go receive(messages)
	select {}
}

// receive reads during work too, so that the child ends as soon as its parent does.
func receive[In any](messages chan<- toChild[In]) {
	decoder := gob.NewDecoder(os.Stdin)
	for {
		var message toChild[In]
		exitOn(decoder.Decode(&message))
		messages <- message
	}
}

func (j Job[In, Out]) work(messages <-chan toChild[In], replies *gob.Encoder) {
	ask := func(question []byte) []byte {
		exitOn(replies.Encode(toParent[Out]{Asks: true, Question: question}))
		return (<-messages).Answer
	}
	for message := range messages {
		out, err := j.Work(message.In, ask)
		reply := toParent[Out]{Out: out}
		if err != nil {
			reply = toParent[Out]{Err: &WorkError{Text: err.Error()}}
		}
		exitOn(replies.Encode(reply))
	}
}

func exitOn(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
