package program

import (
	"errors"
	"regexp"
)

var (
	// urlPassword is greedy, as a password may hold an @ that nobody has encoded.
	urlPassword = regexp.MustCompile(`(://[^\s:]*:)\S*@`)
	// shorthandValue follows a long flag that was given one dash, such as -join=TOKEN.
	shorthandValue = regexp.MustCompile(`(unknown shorthand flag: '.' in -[^=\s]*=).*`)
)

// Usage words a mistake on the command line. The parser quotes what was typed, which may hold a secret.
func Usage(err error) error {
	text := shorthandValue.ReplaceAllString(err.Error(), "$1***")
	return errors.New(urlPassword.ReplaceAllString(text, "$1***@"))
}
