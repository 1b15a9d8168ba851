package sops

import (
	"crypto/aes"
	"crypto/cipher"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const valuePrefix = "ENC[AES256_GCM,"

var valuePattern = regexp.MustCompile(`^ENC\[AES256_GCM,data:([^,]*),iv:([^,]+),tag:([^,]+),type:(\w+)\]$`)

// open decrypts one value, which is bound to context.
func open(sealed string, key []byte, context string) (text, kind string, err error) {
	m := valuePattern.FindStringSubmatch(sealed)
	if m == nil {
		return "", "", errors.New("not an encrypted value")
	}
	data, dataErr := base64.StdEncoding.DecodeString(m[1])
	iv, ivErr := base64.StdEncoding.DecodeString(m[2])
	tag, tagErr := base64.StdEncoding.DecodeString(m[3])
	block, keyErr := aes.NewCipher(key)
	if err := errors.Join(dataErr, ivErr, tagErr, keyErr); err != nil {
		return "", "", err
	}
	gcm, err := cipher.NewGCMWithNonceSize(block, len(iv))
	if err != nil {
		return "", "", err
	}
	plain, err := gcm.Open(nil, iv, append(data, tag...), []byte(context))
	return string(plain), m[4], err
}

// typed's error may quote text.
func typed(text, kind string) (any, error) {
	switch kind {
	case "str", "bytes":
		return text, nil
	case "int":
		return strconv.Atoi(text)
	case "float":
		return strconv.ParseFloat(text, 64)
	case "bool":
		return strconv.ParseBool(text)
	case "time":
		return time.Parse(time.RFC3339Nano, text)
	default:
		return nil, errors.New("unknown type")
	}
}

// macText is a scalar as SOPS spells it for the MAC.
func macText(value any) string {
	switch v := value.(type) {
	case bool:
		if v {
			return "True"
		}
		return "False"
	case float64:
		return strconv.FormatFloat(v, 'f', -1, 64)
	case time.Time:
		return v.Format(time.RFC3339Nano)
	default:
		return fmt.Sprint(v)
	}
}

// isComment knows a comment within a list, which SOPS writes as an element.
func isComment(value any) bool {
	text, _ := value.(string)
	return strings.HasPrefix(text, valuePrefix) && strings.HasSuffix(text, ",type:comment]")
}
