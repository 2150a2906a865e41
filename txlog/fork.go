package txlog

import (
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"
)

// Fork returns the transaction that creates another table like this one, with some properties
// set on top. The caller adds the operation and the files, which may keep their row ids but not
// their commit versions.
//
// What speaks of this table's identity or history stays behind: its id, name, app versions, and
// the version at which in-commit timestamps began.
func (s *Snapshot) Fork(properties map[string]string) (Transaction, error) {
	m := s.def.metadata
	m.ID, m.Name, m.CreatedTime = uuid.NewString(), "", time.Now().UnixMilli()
	m.Configuration = maps.Clone(m.Configuration)
	delete(m.Configuration, propICTVersion)
	delete(m.Configuration, propICTTimestamp)
	if m.Configuration[propRowVersionColumn] != "" {
		// Under a new name, the versions that files hold of this table's commits go unread.
		m.Configuration[propRowVersionColumn] = trackingPrefixes[propRowVersionColumn] + uuid.NewString()
	}
	fork, err := s.log.Draft(s.def.protocol, m)
	if err == nil {
		fork, err = fork.WithProperties(properties)
	}
	if err != nil {
		return Transaction{}, err
	}
	tx := Transaction{Protocol: new(fork.Protocol()), Metadata: new(fork.Metadata()), forked: true}
	tx.Domains = slices.DeleteFunc(s.liveActions(time.Now()).Domains, func(d DomainMetadata) bool {
		return !s.def.protocol.Supports("domainMetadata") || s.def.reserves(d.Domain) && d.Domain != domainRowTracking
	})
	return tx, fork.CheckWrite()
}

// WithProperties returns what an [Edit] that only sets properties makes of the table. Unlike
// those given to [NewTable], they leave it able to read the files that it has.
func (s *Snapshot) WithProperties(properties map[string]string) (*Snapshot, error) {
	if len(properties) == 0 {
		return s, nil
	}
	e, err := s.Edit()
	if err != nil {
		return nil, err
	}
	for _, key := range slices.Sorted(maps.Keys(properties)) {
		if err := e.SetProperty(key, properties[key]); err != nil {
			return nil, err
		}
	}
	return e.Finish()
}
