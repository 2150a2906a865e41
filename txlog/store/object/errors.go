package object

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"regexp"
	"strings"
)

var (
	// ErrNoBucket means that the bucket or container does not exist.
	ErrNoBucket = errors.New("no such bucket")

	// ErrUnconditional means that a service does not honour the condition of a put, so
	// that one writer's commit could replace another's.
	ErrUnconditional = errors.New("the store does not honour conditional puts")

	errReplaced = errors.New("the file was replaced while it was read: try again")
)

// A ServiceError is a service's answer to a request that failed.
type ServiceError struct {
	Status        int // of HTTP
	Code, Message string

	// Meaning is [fs.ErrNotExist] for a missing object, [fs.ErrExist] for a key that a
	// conditional request found taken, [ErrNoBucket], or nil.
	Meaning error
}

func (e *ServiceError) Error() string {
	text := fmt.Sprintf("%s (status %d)", cmp.Or(e.Code, http.StatusText(e.Status)), e.Status)
	// Further lines hold ids, and at times what was signed.
	if line, _, _ := strings.Cut(strings.TrimSpace(e.Message), "\n"); line != "" {
		text += ": " + strings.TrimRight(line, ".\r")
	}
	return text
}

func (e *ServiceError) Unwrap() error { return e.Meaning }

// status returns the status with which a service answered, or 0 if it did not.
func status(err error) int {
	if reply, ok := errors.AsType[*ServiceError](err); ok {
		return reply.Status
	}
	return 0
}

// means reports whether the service itself gave err the meaning. An SDK's own error may
// match fs.ErrNotExist too, as when a file of credentials is missing.
func means(err, meaning error) bool { return status(err) != 0 && errors.Is(err, meaning) }

// unreached reports whether a request failed before it could be sent.
func unreached(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return untrusted || ok && (op.Op == "dial" || op.Op == "proxyconnect")
}

// harmless reports whether a request that failed certainly had no effect.
func harmless(err error) bool {
	code := status(err)
	return unreached(err) || code == http.StatusNotImplemented || 300 <= code && code < 500 && code != http.StatusRequestTimeout
}

// transient reports whether a request that failed is worth another try.
func transient(err error) bool {
	switch code := status(err); code {
	case 0:
		_, hopeless := errors.AsType[dialTimeout](err)
		return !hopeless
	case http.StatusRequestTimeout, http.StatusTooManyRequests:
		return true
	case http.StatusConflict: // with a request that is still under way
		return !errors.Is(err, fs.ErrExist)
	case http.StatusBadRequest: // S3's answer to a body that came too slowly
		reply, _ := errors.AsType[*ServiceError](err)
		return reply.Code == "RequestTimeout"
	default:
		return code >= 500 && code != http.StatusNotImplemented
	}
}

// A failure is an error of a [Bucket] as callers get it: with the next step, without the
// query of any URL, which may hold a signature, and with no meaning that the service did not give.
type failure struct{ cause error }

var urlQuery = regexp.MustCompile(`(https?://[^\s"?]*)\?[^\s"]*`)

func (f failure) Error() string {
	text := urlQuery.ReplaceAllString(f.cause.Error(), "$1")
	switch code := status(f.cause); {
	case errors.Is(f.cause, ErrNoBucket):
		return text + "; check the name of the bucket or container, or create it"
	case code == http.StatusUnauthorized, code == http.StatusForbidden:
		return text + "; check the credentials, and that they may list, read, write and delete here"
	case code == 0 && strings.Contains(strings.ToLower(text), "credential"):
		return text + "; set the cloud's credentials in the environment, or log in with its command"
	case unreached(f.cause):
		return text + "; check the endpoint and the network"
	}
	return text
}

func (f failure) Is(target error) bool {
	switch target {
	case fs.ErrNotExist, fs.ErrExist:
		return means(f.cause, target)
	case fs.ErrPermission:
		return status(f.cause) == http.StatusUnauthorized || status(f.cause) == http.StatusForbidden
	}
	return errors.Is(f.cause, target)
}

func (f failure) As(target any) bool { return errors.As(f.cause, target) }
