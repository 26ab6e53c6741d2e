-- The rows of a store in format 4, as pg_dump --data-only gave them. 4.json has what was outside it then.
INSERT INTO crossdock.jobs (id, name, document, succeeded_at, made_at, credentials, paused, timetable, next_run_at) OVERRIDING SYSTEM VALUE VALUES
	(1, 'done', '{"source":"erp","target":"portal","mappings":["first"],"retry":{"max":1,"delays":[0.05]},"schedule":"30 2 1 6 *"}', NULL, '2026-12-26 12:25:56.307875+00', NULL, false, '30 2 1 6 * UTC', '2027-06-01 02:30:00+00'),
	(3, 'appending', '{"source":"erp","target":"drop","mappings":["rows"],"retry":{"max":1,"delays":[0.05]},"batchSize":2}', NULL, '2026-12-26 12:25:56.307875+00', NULL, false, NULL, NULL),
	(4, 'hidden', '{"source":"erp","target":"export","mappings":["few"],"retry":{"max":1,"delays":[0.05]}}', NULL, '2026-12-26 12:25:56.307875+00', NULL, false, NULL, NULL),
	(5, 'broken', '{"source":"erp","target":"drop","mappings":["absent"],"retry":{"max":1,"delays":[0.05]}}', NULL, '2026-12-26 12:25:56.307875+00', NULL, false, NULL, NULL),
	(6, 'waiting', '{"source":"erp","target":"portal","mappings":["first"],"retry":{"max":1,"delays":[0.05]}}', NULL, '2026-12-26 12:25:56.307875+00', NULL, false, NULL, NULL),
	(2, 'calling', '{"source":"erp","target":"portal","mappings":["rest"],"retry":{"max":1,"delays":[0.05]},"batchSize":3}', NULL, '2026-12-26 12:25:56.307875+00', NULL, false, NULL, NULL);
INSERT INTO crossdock.api_keys (name, role, hash, created_at, used_at) VALUES
	('monitor', 'viewer', '\x41944988bc8ac05a98780b53e18be62d684cb5be406aa19b3e52bc23b29e86c8', '2026-12-26 12:25:56.642039+00', NULL);
INSERT INTO crossdock.audit (id, at, actor, action, subject, details) OVERRIDING SYSTEM VALUE VALUES
	(1, '2026-12-26 12:25:56.307875+00', 'command line (operator)', 'create', 'profile erp', 'version 1'),
	(2, '2026-12-26 12:25:56.307875+00', 'command line (operator)', 'create', 'profile portal', 'version 1'),
	(3, '2026-12-26 12:25:56.307875+00', 'command line (operator)', 'create', 'profile drop', 'version 1'),
	(4, '2026-12-26 12:25:56.307875+00', 'command line (operator)', 'create', 'profile export', 'version 1'),
	(5, '2026-12-26 12:25:56.307875+00', 'command line (operator)', 'create', 'mapping first', 'version 1'),
	(6, '2026-12-26 12:25:56.307875+00', 'command line (operator)', 'create', 'mapping rest', 'version 1'),
	(7, '2026-12-26 12:25:56.307875+00', 'command line (operator)', 'create', 'mapping rows', 'version 1'),
	(8, '2026-12-26 12:25:56.307875+00', 'command line (operator)', 'create', 'mapping few', 'version 1'),
	(9, '2026-12-26 12:25:56.307875+00', 'command line (operator)', 'create', 'mapping absent', 'version 1'),
	(10, '2026-12-26 12:25:56.307875+00', 'command line (operator)', 'create', 'job done', 'version 1'),
	(11, '2026-12-26 12:25:56.307875+00', 'command line (operator)', 'create', 'job calling', 'version 1'),
	(12, '2026-12-26 12:25:56.307875+00', 'command line (operator)', 'create', 'job appending', 'version 1'),
	(13, '2026-12-26 12:25:56.307875+00', 'command line (operator)', 'create', 'job hidden', 'version 1'),
	(14, '2026-12-26 12:25:56.307875+00', 'command line (operator)', 'create', 'job broken', 'version 1'),
	(15, '2026-12-26 12:25:56.307875+00', 'command line (operator)', 'create', 'job waiting', 'version 1'),
	(16, '2026-12-26 12:25:56.58093+00', 'command line (operator)', 'change', 'job calling', 'version 2; changed batchSize'),
	(17, '2026-12-26 12:25:56.642039+00', 'command line (operator)', 'create key', 'monitor', 'viewer'),
	(18, '2026-12-26 12:25:56.675469+00', 'command line (operator)', 'create user', 'keeper', 'admin'),
	(19, '2026-12-26 12:25:56.702073+00', 'command line (operator)', 'make sign-in link', 'keeper', ''),
	(20, '2026-12-26 12:25:59.386418+00', 'command line (operator)', 'run', 'done', 'correlationId 89481c9d-e305-44aa-9e74-491e4c94b7ab; mode incremental'),
	(21, '2026-12-26 12:26:00.211918+00', 'command line (operator)', 'run', 'hidden', 'correlationId 5d20235d-1d59-4fcf-9b95-f36dca3923e5; mode incremental'),
	(22, '2026-12-26 12:26:02.305484+00', 'command line (operator)', 'run', 'calling', 'correlationId 02a52633-a89d-4626-b990-098aa1123e51; mode incremental'),
	(23, '2026-12-26 12:26:04.991277+00', 'command line (operator)', 'run', 'appending', 'correlationId b1c22739-1d25-44bd-91ae-200c33ae2b69; mode incremental'),
	(24, '2026-12-26 12:26:12.452384+00', 'command line (operator)', 'run', 'broken', 'correlationId a884f128-3eb7-48e9-abf2-473bac593f76; mode incremental'),
	(25, '2026-12-26 12:26:13.058532+00', 'command line (operator)', 'run', 'waiting', 'correlationId 3bd71288-9812-4e44-9031-d15b214a0e82; mode incremental'),
	(26, '2026-12-26 12:26:13.184519+00', 'command line (operator)', 'change', 'profile erp', 'version 2; changed url'),
	(27, '2026-12-26 12:26:13.184519+00', 'command line (operator)', 'change', 'profile portal', 'version 2; changed baseUrl');
INSERT INTO crossdock.mappings (id, name, document) OVERRIDING SYSTEM VALUE VALUES
	(1, 'first', '{"entityType":"item","extraction":{"key":"id","cursor":"changed","query":"select * from goods where id <= 5"},"normalization":{"fields":{"code":"id","name":{"from":"name","required":true},"price":"price"}},"transformation":{"fields":{"sku":"code","title":"name","price":"price"}},"execution":{"create":"POST /things","update":"PUT /things/{targetId}","find":"GET /things?sku={sku}","foundId":"0.id"}}'),
	(2, 'rest', '{"entityType":"item","extraction":{"key":"id","cursor":"changed","query":"select * from goods where id > 5"},"normalization":{"fields":{"code":"id","name":"name","price":"price"}},"transformation":{"fields":{"sku":"code","title":"name","price":"price"}},"execution":{"create":"POST /things","update":"PUT /things/{targetId}","find":"GET /things?sku={sku}","foundId":"0.id"}}'),
	(3, 'rows', '{"entityType":"item","extraction":{"table":"goods","key":"id"},"normalization":{"fields":{"code":"id","name":{"from":"name","required":true},"price":"price"}},"transformation":{"fields":{"sku":"code","title":"name","price":"price"}}}'),
	(4, 'few', '{"entityType":"item","extraction":{"key":"id","cursor":"changed","query":"select * from goods where id <= 5"},"normalization":{"fields":{"code":"id","name":"name","price":"price"}},"transformation":{"fields":{"sku":"code","title":"name","price":"price"}}}'),
	(5, 'absent', '{"entityType":"item","extraction":{"table":"absent","key":"id","cursor":"changed"},"normalization":{"fields":{"code":"id","name":"name","price":"price"}},"transformation":{"fields":{"sku":"code","title":"name","price":"price"}}}');
INSERT INTO crossdock.profiles (id, name, document, credentials, address) OVERRIDING SYSTEM VALUE VALUES
	(3, 'drop', '{"connector":"flatfile","outputDirectory":"/srv/files/drop"}', NULL, '{"connector":"flatfile"}'),
	(4, 'export', '{"connector":"flatfile","outputDirectory":"/srv/files/export","delivery":"atomic"}', NULL, '{"connector":"flatfile"}'),
	(1, 'erp', '{"connector":"sql","url":"***"}', '\x67414141414142724c374a6c4a52585a365062727a384f64394970586970394e4d32342d754f7a702d2d76484b46307a4c3734646f5763374c76512d6e6f48793666674f736739496347464c4c6144645258384a38566d63616f4a3535374c66792d6b507768775f5f414c6464396d616d31306a4f65764874643074494f46445738794d5166716e7a4e587052457558682d52555a5f455a4c674d746b59775f50306e4e4f7035636f4c624b50645574643734744462303d', '{"connector":"sql","url":"erp.example.com/erp"}'),
	(2, 'portal', '{"connector":"rest","baseUrl":"https://portal.example.com","auth":{"type":"bearer","token":"***"},"maxConcurrent":1}', '\x67414141414142724c374a6c6d7833366c704e7731736e575f4e6d30793741794b7a7436375936625f73732d415f68393868757059446f51675467366279797445636d425a33735261634e494e6f5572796f71674e6f515039504e3950334e396e74464648454c4a52754e79564c395a797368584637383d', '{"connector":"rest","baseUrl":"portal.example.com"}');
INSERT INTO crossdock.lanes (id, source_id, target_id, mapping_id, salt) OVERRIDING SYSTEM VALUE VALUES
	(1, 1, 2, 1, '63dcb6e5-5e60-4992-a2f3-22e273ee0c51'),
	(2, 1, 4, 4, '551e2ba1-82f7-47c3-8b24-48b364ede5e0'),
	(3, 1, 2, 2, '9164e53c-b7ee-4179-8b3e-7cf67c008ccc'),
	(4, 1, 3, 3, 'e569077f-58a0-46e0-a257-1e0c683cc1dc'),
	(5, 1, 3, 5, '373f2062-f179-49b2-b32d-411894ac32d1');
INSERT INTO crossdock.runs (id, number, job_id, request, exclusive, job, status, error, cancelled, replies, announced, created_at, started_at, finished_at, started_by) OVERRIDING SYSTEM VALUE VALUES
	('89481c9d-e305-44aa-9e74-491e4c94b7ab', 1, 1, '{"correlationId":"89481c9d-e305-44aa-9e74-491e4c94b7ab","mode":"incremental","job":"done"}', true, '{"source":"erp","target":"portal","mappings":["first"],"retry":{"max":1,"delays":[0.05]},"schedule":"30 2 1 6 *"}', 'partial', NULL, false, '[]', true, '2026-12-26 12:25:59.386418+00', '2026-12-26 12:25:59.418125+00', '2026-12-26 12:26:00.05743+00', 'command line (operator)'),
	('5d20235d-1d59-4fcf-9b95-f36dca3923e5', 2, 4, '{"correlationId":"5d20235d-1d59-4fcf-9b95-f36dca3923e5","mode":"incremental","job":"hidden"}', true, '{"source":"erp","target":"export","mappings":["few"],"retry":{"max":1,"delays":[0.05]}}', 'running', NULL, false, '[]', false, '2026-12-26 12:26:00.211918+00', '2026-12-26 12:26:00.242349+00', NULL, 'command line (operator)'),
	('02a52633-a89d-4626-b990-098aa1123e51', 3, 2, '{"correlationId":"02a52633-a89d-4626-b990-098aa1123e51","mode":"incremental","job":"calling"}', true, '{"source":"erp","target":"portal","mappings":["rest"],"retry":{"max":1,"delays":[0.05]},"batchSize":3}', 'running', NULL, false, '[]', false, '2026-12-26 12:26:02.305484+00', '2026-12-26 12:26:02.331584+00', NULL, 'command line (operator)'),
	('b1c22739-1d25-44bd-91ae-200c33ae2b69', 4, 3, '{"correlationId":"b1c22739-1d25-44bd-91ae-200c33ae2b69","mode":"incremental","job":"appending"}', true, '{"source":"erp","target":"drop","mappings":["rows"],"retry":{"max":1,"delays":[0.05]},"batchSize":2}', 'running', NULL, false, '[]', false, '2026-12-26 12:26:04.991277+00', '2026-12-26 12:26:05.69548+00', NULL, 'command line (operator)'),
	('a884f128-3eb7-48e9-abf2-473bac593f76', 5, 5, '{"correlationId":"a884f128-3eb7-48e9-abf2-473bac593f76","mode":"incremental","job":"broken"}', true, '{"source":"erp","target":"drop","mappings":["absent"],"retry":{"max":1,"delays":[0.05]}}', 'running', NULL, false, '[]', false, '2026-12-26 12:26:12.452384+00', '2026-12-26 12:26:12.493513+00', NULL, 'command line (operator)'),
	('3bd71288-9812-4e44-9031-d15b214a0e82', 6, 6, '{"correlationId":"3bd71288-9812-4e44-9031-d15b214a0e82","mode":"incremental","job":"waiting"}', true, NULL, 'queued', NULL, false, '[]', false, '2026-12-26 12:26:13.058532+00', NULL, NULL, 'command line (operator)');
INSERT INTO crossdock.steps (id, run_id, lane_id, entity_type, mapping, scopes, status, progress, read_requested, read_ended, read_due, abandoned, reveal_due, revealed, error, read, created, updated, unchanged, removed, filtered, failed, files, letters, moved_at) OVERRIDING SYSTEM VALUE VALUES
	(2, '5d20235d-1d59-4fcf-9b95-f36dca3923e5', 2, 'item', '{"entityType":"item","extraction":{"key":"id","cursor":"changed","query":"select * from goods where id <= 5"},"normalization":{"fields":{"code":"id","name":"name","price":"price"}},"transformation":{"fields":{"sku":"code","title":"name","price":"price"}}}', '[{"mode":"incremental"}]', 'running', '{"scope":1,"position":null,"counted":0,"snapshots":1,"outset":{"saved":{"cursor":null,"revision":null},"scale":{"kind":"instant","now":"2026-12-26 12:26:00.323158+00","origin":"7723587912205002580/t91036588527c"},"at":"2026-12-26T12:26:00.313497Z"},"highest":"2026-03-15T02:00:00Z","next_cursor":{"basis":"changed","value":"2026-03-15T02:00:00Z","moved_at":"2026-12-26T12:26:00.337563Z","earlier":null,"noted":null,"origin":"7723587912205002580/t91036588527c","settled":false},"keyless":0,"departed":null}', true, true, '2026-12-26 13:26:00.340329+00', false, '2026-12-26 13:26:01.18249+00', false, NULL, 5, 3, 0, 0, 0, 0, 2, '{}', '{3,4}', '2026-12-26 12:26:01.169923+00'),
	(1, '89481c9d-e305-44aa-9e74-491e4c94b7ab', 1, 'item', '{"entityType":"item","extraction":{"key":"id","cursor":"changed","query":"select * from goods where id <= 5"},"normalization":{"fields":{"code":"id","name":{"from":"name","required":true},"price":"price"}},"transformation":{"fields":{"sku":"code","title":"name","price":"price"}},"execution":{"create":"POST /things","update":"PUT /things/{targetId}","find":"GET /things?sku={sku}","foundId":"0.id"}}', '[{"mode":"incremental"}]', 'partial', '{"scope":1,"position":null,"counted":0,"snapshots":1,"outset":{"saved":{"cursor":null,"revision":null},"scale":{"kind":"instant","now":"2026-12-26 12:25:59.687631+00","origin":"7723587912205002580/t91036588527c"},"at":"2026-12-26T12:25:59.672512Z"},"highest":"2026-03-15T02:00:00Z","next_cursor":{"basis":"changed","value":"2026-03-15T02:00:00Z","moved_at":"2026-12-26T12:25:59.718372Z","earlier":null,"noted":null,"origin":"7723587912205002580/t91036588527c","settled":false},"keyless":0,"departed":null}', true, true, '2026-12-26 13:25:59.71853+00', false, NULL, false, NULL, 5, 3, 0, 0, 0, 0, 2, '{}', '{1,2}', '2026-12-26 12:26:00.041379+00'),
	(3, '02a52633-a89d-4626-b990-098aa1123e51', 3, 'item', '{"entityType":"item","extraction":{"key":"id","cursor":"changed","query":"select * from goods where id > 5"},"normalization":{"fields":{"code":"id","name":"name","price":"price"}},"transformation":{"fields":{"sku":"code","title":"name","price":"price"}},"execution":{"create":"POST /things","update":"PUT /things/{targetId}","find":"GET /things?sku={sku}","foundId":"0.id"}}', '[{"mode":"incremental"}]', 'running', '{"scope":1,"position":null,"counted":0,"snapshots":1,"outset":{"saved":{"cursor":null,"revision":null},"scale":{"kind":"instant","now":"2026-12-26 12:26:02.359146+00","origin":"7723587912205002580/t91036588527c"},"at":"2026-12-26T12:26:02.351812Z"},"highest":"2026-03-15T02:00:00Z","next_cursor":{"basis":"changed","value":"2026-03-15T02:00:00Z","moved_at":"2026-12-26T12:26:02.397666Z","earlier":null,"noted":null,"origin":"7723587912205002580/t91036588527c","settled":false},"keyless":0,"departed":null}', true, true, '2026-12-26 13:26:02.399189+00', false, NULL, false, NULL, 9, 4, 0, 0, 0, 0, 0, '{}', '{}', '2026-12-26 12:26:03.741943+00'),
	(4, 'b1c22739-1d25-44bd-91ae-200c33ae2b69', 4, 'item', '{"entityType":"item","extraction":{"table":"goods","key":"id"},"normalization":{"fields":{"code":"id","name":{"from":"name","required":true},"price":"price"}},"transformation":{"fields":{"sku":"code","title":"name","price":"price"}}}', '[{"mode":"incremental"}]', 'running', '{"scope":0,"position":["12"],"counted":12,"snapshots":1,"outset":null,"highest":null,"next_cursor":null,"keyless":0,"departed":null}', true, false, '2026-12-26 13:26:05.895473+00', false, NULL, false, NULL, 12, 2, 0, 0, 0, 0, 0, '{/srv/files/drop/item_b1c22739_2026-12-26.csv}', '{}', '2026-12-26 12:26:10.620876+00'),
	(5, 'a884f128-3eb7-48e9-abf2-473bac593f76', 5, 'item', '{"entityType":"item","extraction":{"table":"absent","key":"id","cursor":"changed"},"normalization":{"fields":{"code":"id","name":"name","price":"price"}},"transformation":{"fields":{"sku":"code","title":"name","price":"price"}}}', '[{"mode":"incremental"}]', 'running', NULL, true, false, '2026-12-26 13:26:12.842803+00', false, NULL, false, NULL, 0, 0, 0, 0, 0, 0, 0, '{}', '{}', NULL);
INSERT INTO crossdock.pages (id, step_id, keys, source_hashes, records, rejections, is_departed, outcomes, open, sent, stages_passed, due) OVERRIDING SYSTEM VALUE VALUES
	(10, 4, '{9,10}', '{-3976217924977998959,6925031883764654211}', '\x28b52ffd209acd0200e284111880c53ad3b18356f5653de312267d3458db44bfc664484c55caf57acd81877fff4547929ee2c740475e37b7c0c5306722d4dab1170038ad8416e3e1b56b1674aa757b1624010500a280188a0d3f21b1137088b4c50c', '[]', false, '\x0000', 2, true, 1, '2026-12-26 13:26:07.806819+00'),
	(5, 3, '{12,13,14}', '{-2444773084019826481,8756228386691191098,-6829398062502763469}', '\x28b52ffd20eb0503001245121980356ed3b1831cd11123f7b96412478036d9fbefa689310234ca398799b17022b3337b13416a388db1b9ef2fb6b804504754acf6996a03c1f1abc37aef789f05923baef6573b210908000014601ce898200a300e3a8b42ba236d8902', '[]', false, '\x000000', 3, true, 2, '2026-12-26 13:26:02.397349+00'),
	(3, 3, '{6,7,8}', NULL, NULL, NULL, false, '\x010101', 0, true, 2, '2026-12-26 13:26:02.38147+00'),
	(1, 1, '{1,2,3,4,5}', NULL, NULL, NULL, false, '\x0101010606', 0, true, 2, '2026-12-26 13:25:59.83351+00'),
	(4, 3, '{9,10,11}', '{-3976217924977998959,6925031883764654211,8035619187296710219}', '\x28b52ffd20e805030012c5111880c53ad3b18356f5653de312267d3458db44bfc664484c558aaa5eafd71c78f8f75f7424e9297e0c74e475730b5c0c732642ad1d7b0180d34a68311e5ebb6641a75ab767411208000014601c74cc286283626b4fc8e6047444da1205', '[]', false, '\x010000', 2, true, 2, '2026-12-26 13:26:02.3885+00'),
	(2, 2, '{1,2,3,4,5}', NULL, NULL, NULL, false, '\x0101010606', 0, true, 2, '2026-12-26 13:26:00.403747+00'),
	(7, 4, '{3,4}', '{1314123807459666052,95447869659444849}', '\x28b52ffd2093cd0200e2041219705575f400a25c6824abc6f57d5d76b41521dbda9400000103898af1914a0317767bb7d31e8b40bca8489bde774f916c69d73570ff35e834d773e0e634de7f0c9357ee3b7800120500000a251402729d3043e42a66', '[]', false, '\x0000', 2, true, 2, '2026-12-26 13:26:09.780191+00'),
	(11, 4, '{11,12}', '{8035619187296710219,-2444773084019826481}', '\x28b52ffd209db50200e244111890c539c7e8900cc866575b4148450338ac94f80413fbbfac8aaae2c0c3bfffea1194a7f831f4eaf5628b4b8c32222273cd540b008cce14d67b87d7ac49ce98b95ecd822405000014601c7416857447da1205', '[]', false, '\x0000', 2, true, 0, '2026-12-26 13:26:05.896443+00'),
	(8, 4, '{5,6}', '{-2287405622059496855,-6377583444510627850}', '\x28b52ffd2093cd0200e2041219705575f400a25c6824abc6f57d5dc6a1b9916d6d4a00808001099f0316a371cec005d556eda4c712a850c449d3fbac29502debb9c3f6db724ef37cef81fdc628f8dc3e730720010500000a271406c294300ec855a2', '[]', false, '\x0000', 2, true, 2, '2026-12-26 13:26:09.785946+00'),
	(9, 4, '{7,8}', '{-3203799904338621178,8857992343745950634}', '\x28b52ffd2097b50200b24411187055751c602c769fac1ad7f77505c9668838d6a6040008180a634c0316fefd371d51042a8e8cf4e4f5838b6c8cb3aa61ada18b8f63f50ade9c87d7b069d2bad62f1a900405000014b01d48e6047444da1205', '[]', false, '\x0000', 2, true, 2, '2026-12-26 13:26:09.788983+00'),
	(6, 4, '{1,2}', NULL, NULL, NULL, false, '\x0101', 0, true, 2, '2026-12-26 13:26:09.767122+00');
INSERT INTO crossdock.claims (id, lane_id, step_id, page_id, file, keys, sought, deliveries, intent, deadline, lands_by, missed) OVERRIDING SYSTEM VALUE VALUES
	(4, 3, 3, 4, NULL, '{10,11}', '{-4560497841218568065,-8134268434279518530}', '\x5b5b312c302c2d393138303439323030333436383438343037362c6e756c6c5d2c5b322c302c373236323531373339363835333734323330372c6e756c6c5d5d', NULL, '2026-12-26 12:26:37.744758+00', NULL, 0),
	(6, 4, 4, 7, '/srv/files/drop/item_b1c22739_2026-12-26.csv', '{3}', NULL, '\x5b5b302c312c313433313030343731313536343037333633362c6e756c6c5d5d', '{"offset":45,"length":14,"sha256":"54002ad237f9147c9e013e81201e9e8497b8e228f3ff7b164caab721aeef8311","inode":2236517,"before":"9fcfc08033752c2af53dbcca79e1e87a03ddeddf802602a984183ffdb49cb46b","start":"MyxHb29kIDMsMy41DQo=","replaced":""}', '2026-12-26 12:27:11.713851+00', NULL, 1);
INSERT INTO crossdock.cursors (job_id, lane_id, state, revision) VALUES
	(1, 1, '{"basis":"changed","value":"2026-03-15T02:00:00Z","moved_at":"2026-12-26T12:25:59.718372Z","earlier":null,"noted":null,"origin":"7723587912205002580/t91036588527c","settled":false}', '01db246f-9cc8-4beb-a1a2-160ee8458249');
INSERT INTO crossdock.dead_letters (id, kind, job_id, lane_id, entity_type, key, key_fields, fingerprint, version, source_hash, duplicate, is_doubt, run_id, stage, category, error, retries, raw, canonical, payload, status, replay_id, superseded, created_at, closed_at) OVERRIDING SYSTEM VALUE VALUES
	(1, 'record', 1, 1, 'item', '4', '{id}', NULL, 1, 95447869659444849, false, false, '89481c9d-e305-44aa-9e74-491e4c94b7ab', 'normalize', 'permanent', 'name: null was given, but a value is required (from column name). Fill it in at the source, or give the rule a "default".', 1, '{"id":4,"name":null,"price":4.5,"changed":"2026-03-15T02:00:00+00:00"}', NULL, NULL, 'pending', NULL, false, '2026-12-26 12:25:59.83819+00', NULL),
	(2, 'record', 1, 1, 'item', '5', '{id}', NULL, 1, -2287405622059496855, false, false, '89481c9d-e305-44aa-9e74-491e4c94b7ab', 'normalize', 'permanent', 'name: null was given, but a value is required (from column name). Fill it in at the source, or give the rule a "default".', 1, '{"id":5,"name":null,"price":5.5,"changed":"2026-03-15T02:00:00+00:00"}', NULL, NULL, 'pending', NULL, false, '2026-12-26 12:25:59.83819+00', NULL),
	(3, 'record', 4, 2, 'item', '4', '{id}', NULL, 2, 95447869659444849, false, false, '5d20235d-1d59-4fcf-9b95-f36dca3923e5', 'normalize', 'permanent', 'name: null was given, but a value is required (from column name). Fill it in at the source, or give the rule a "default".', 1, '{"id":4,"name":null,"price":4.5,"changed":"2026-03-15T02:00:00+00:00"}', NULL, NULL, 'pending', NULL, false, '2026-12-26 12:26:00.409884+00', NULL),
	(4, 'record', 4, 2, 'item', '5', '{id}', NULL, 2, -2287405622059496855, false, false, '5d20235d-1d59-4fcf-9b95-f36dca3923e5', 'normalize', 'permanent', 'name: null was given, but a value is required (from column name). Fill it in at the source, or give the rule a "default".', 1, '{"id":5,"name":null,"price":5.5,"changed":"2026-03-15T02:00:00+00:00"}', NULL, NULL, 'pending', NULL, false, '2026-12-26 12:26:00.409884+00', NULL);
INSERT INTO crossdock.heartbeats (worker, stage, rate, url, at) VALUES
	('crossdock execute 30776 vm', 'execute', 0, NULL, '2026-12-26 12:25:59.236077+00'),
	('crossdock execute 30791 vm', 'execute', 0, NULL, '2026-12-26 12:26:01.048684+00'),
	('crossdock transform 30775 vm', 'transform', 3.2766206, NULL, '2026-12-26 12:26:03.2011+00'),
	('crossdock normalize 30774 vm', 'normalize', 3.3756418, NULL, '2026-12-26 12:26:03.212445+00'),
	('crossdock finalize 30777 vm', 'finalize', 1.1686188, NULL, '2026-12-26 12:26:03.212648+00'),
	('crossdock ingest 30773 vm', 'ingest', 4.5026126, NULL, '2026-12-26 12:26:03.285954+00'),
	('crossdock execute 30798 vm', 'execute', 0, NULL, '2026-12-26 12:26:03.359672+00'),
	('crossdock ingest 30819 vm', 'ingest', 0, NULL, '2026-12-26 12:26:05.784902+00'),
	('crossdock normalize 30825 vm', 'normalize', 30.551434, NULL, '2026-12-26 12:26:07.784018+00'),
	('crossdock transform 30830 vm', 'transform', 17.771345, NULL, '2026-12-26 12:26:09.771837+00'),
	('crossdock execute 30834 vm', 'execute', 0, NULL, '2026-12-26 12:26:10.617432+00'),
	('crossdock ingest 30843 vm', 'ingest', 0, NULL, '2026-12-26 12:26:12.377689+00');
INSERT INTO crossdock.ledger (version, source_hash, payload_hash, doubt_until, doubt_hash, at, lane_id, outcome, key, run_id, target_id, generation, echo, owed) VALUES
	(1, 95447869659444849, NULL, NULL, NULL, '2026-12-26 12:25:59.83819+00', 1, 6, '4', '89481c9d-e305-44aa-9e74-491e4c94b7ab', NULL, NULL, NULL, NULL),
	(1, -2287405622059496855, NULL, NULL, NULL, '2026-12-26 12:25:59.83819+00', 1, 6, '5', '89481c9d-e305-44aa-9e74-491e4c94b7ab', NULL, NULL, NULL, NULL),
	(1, 3996261992704672999, 977782366258579497, NULL, NULL, '2026-12-26 12:26:00.017378+00', 1, 1, '1', '89481c9d-e305-44aa-9e74-491e4c94b7ab', '501', NULL, NULL, NULL),
	(1, 624657481581422998, 7887127941765292745, NULL, NULL, '2026-12-26 12:26:00.026569+00', 1, 1, '2', '89481c9d-e305-44aa-9e74-491e4c94b7ab', '502', NULL, NULL, NULL),
	(1, 1314123807459666052, 1431004711564073636, NULL, NULL, '2026-12-26 12:26:00.041379+00', 1, 1, '3', '89481c9d-e305-44aa-9e74-491e4c94b7ab', '503', NULL, NULL, NULL),
	(2, 95447869659444849, NULL, NULL, NULL, '2026-12-26 12:26:00.409884+00', 2, 6, '4', '5d20235d-1d59-4fcf-9b95-f36dca3923e5', NULL, NULL, NULL, NULL),
	(2, -2287405622059496855, NULL, NULL, NULL, '2026-12-26 12:26:00.409884+00', 2, 6, '5', '5d20235d-1d59-4fcf-9b95-f36dca3923e5', NULL, NULL, NULL, NULL),
	(2, 3996261992704672999, 977782366258579497, NULL, NULL, '2026-12-26 12:26:01.169923+00', 2, 1, '1', '5d20235d-1d59-4fcf-9b95-f36dca3923e5', NULL, NULL, NULL, NULL),
	(2, 624657481581422998, 7887127941765292745, NULL, NULL, '2026-12-26 12:26:01.169923+00', 2, 1, '2', '5d20235d-1d59-4fcf-9b95-f36dca3923e5', NULL, NULL, NULL, NULL),
	(2, 1314123807459666052, 1431004711564073636, NULL, NULL, '2026-12-26 12:26:01.169923+00', 2, 1, '3', '5d20235d-1d59-4fcf-9b95-f36dca3923e5', NULL, NULL, NULL, NULL),
	(3, -6377583444510627850, 5077746595072885361, NULL, NULL, '2026-12-26 12:26:03.692167+00', 3, 1, '6', '02a52633-a89d-4626-b990-098aa1123e51', '504', NULL, NULL, NULL),
	(3, -3203799904338621178, -7886052410809112556, NULL, NULL, '2026-12-26 12:26:03.700946+00', 3, 1, '7', '02a52633-a89d-4626-b990-098aa1123e51', '505', NULL, NULL, NULL),
	(3, 8857992343745950634, 4981014103874607369, NULL, NULL, '2026-12-26 12:26:03.717179+00', 3, 1, '8', '02a52633-a89d-4626-b990-098aa1123e51', '506', NULL, NULL, NULL),
	(4, -3976217924977998959, -4969119221020959926, NULL, NULL, '2026-12-26 12:26:03.741943+00', 3, 1, '9', '02a52633-a89d-4626-b990-098aa1123e51', '507', NULL, NULL, NULL),
	(6, 3996261992704672999, 977782366258579497, NULL, NULL, '2026-12-26 12:26:10.620876+00', 4, 1, '1', 'b1c22739-1d25-44bd-91ae-200c33ae2b69', NULL, NULL, NULL, NULL),
	(6, 624657481581422998, 7887127941765292745, NULL, NULL, '2026-12-26 12:26:10.620876+00', 4, 1, '2', 'b1c22739-1d25-44bd-91ae-200c33ae2b69', NULL, NULL, NULL, NULL);
INSERT INTO crossdock.migrations (number, at) VALUES
	(1, '2026-12-26 12:25:56.250694+00'),
	(2, '2026-12-26 12:25:56.250694+00'),
	(3, '2026-12-26 12:25:56.250694+00'),
	(4, '2026-12-26 12:25:56.250694+00');
INSERT INTO crossdock.seen_keys (step_id, key, source_hash, snapshot) VALUES
	(2, '5', -2287405622059496855, 1),
	(2, '4', 95447869659444849, 1),
	(2, '3', 1314123807459666052, 1),
	(2, '2', 624657481581422998, 1),
	(2, '1', 3996261992704672999, 1),
	(3, '8', 8857992343745950634, 1),
	(3, '7', -3203799904338621178, 1),
	(3, '6', -6377583444510627850, 1),
	(3, '11', 8035619187296710219, 1),
	(3, '10', 6925031883764654211, 1),
	(3, '9', -3976217924977998959, 1),
	(3, '14', -6829398062502763469, 1),
	(3, '13', 8756228386691191098, 1),
	(3, '12', -2444773084019826481, 1);
INSERT INTO crossdock.users (id, name, role, password_hash, created_at) OVERRIDING SYSTEM VALUE VALUES
	(1, 'keeper', 'admin', NULL, '2026-12-26 12:25:56.675469+00');
INSERT INTO crossdock.sessions (hash, user_id, is_link, by_link, expires_at) VALUES
	('\x88a79dfb9d008424d350c78c19aadf562061736cd42fd32a88e1a986547453c4', 1, true, false, '2026-12-26 13:25:56.702073+00');
INSERT INTO crossdock.staged_files (file, lane_id, step_id, records, is_torn, seal) VALUES
	('/srv/files/export/.item_5d20235d_2026-12-26.csv.37cc9d6ab85230d6.part', 2, 2, 3, false, NULL);
INSERT INTO crossdock.tallies (hour, job_id, created, updated, unchanged, removed, filtered, failed) VALUES
	('2026-12-26 12:00:00+00', 1, 3, 0, 0, 0, 0, 2);
INSERT INTO crossdock.versions (kind, name, number, at, actor, action, document, differences) VALUES
	('profile', 'erp', 1, '2026-12-26 12:25:56.307875+00', 'command line (operator)', 'create', '{"connector":"sql","url":"***"}', '[]'),
	('profile', 'portal', 1, '2026-12-26 12:25:56.307875+00', 'command line (operator)', 'create', '{"connector":"rest","baseUrl":"http://127.0.0.1:38645","auth":{"type":"bearer","token":"***"},"maxConcurrent":1}', '[]'),
	('profile', 'drop', 1, '2026-12-26 12:25:56.307875+00', 'command line (operator)', 'create', '{"connector":"flatfile","outputDirectory":"/srv/files/drop"}', '[]'),
	('profile', 'export', 1, '2026-12-26 12:25:56.307875+00', 'command line (operator)', 'create', '{"connector":"flatfile","outputDirectory":"/srv/files/export","delivery":"atomic"}', '[]'),
	('mapping', 'first', 1, '2026-12-26 12:25:56.307875+00', 'command line (operator)', 'create', '{"entityType":"item","extraction":{"key":"id","cursor":"changed","query":"select * from goods where id <= 5"},"normalization":{"fields":{"code":"id","name":{"from":"name","required":true},"price":"price"}},"transformation":{"fields":{"sku":"code","title":"name","price":"price"}},"execution":{"create":"POST /things","update":"PUT /things/{targetId}","find":"GET /things?sku={sku}","foundId":"0.id"}}', '[]'),
	('mapping', 'rest', 1, '2026-12-26 12:25:56.307875+00', 'command line (operator)', 'create', '{"entityType":"item","extraction":{"key":"id","cursor":"changed","query":"select * from goods where id > 5"},"normalization":{"fields":{"code":"id","name":"name","price":"price"}},"transformation":{"fields":{"sku":"code","title":"name","price":"price"}},"execution":{"create":"POST /things","update":"PUT /things/{targetId}","find":"GET /things?sku={sku}","foundId":"0.id"}}', '[]'),
	('mapping', 'rows', 1, '2026-12-26 12:25:56.307875+00', 'command line (operator)', 'create', '{"entityType":"item","extraction":{"table":"goods","key":"id"},"normalization":{"fields":{"code":"id","name":{"from":"name","required":true},"price":"price"}},"transformation":{"fields":{"sku":"code","title":"name","price":"price"}}}', '[]'),
	('mapping', 'few', 1, '2026-12-26 12:25:56.307875+00', 'command line (operator)', 'create', '{"entityType":"item","extraction":{"key":"id","cursor":"changed","query":"select * from goods where id <= 5"},"normalization":{"fields":{"code":"id","name":"name","price":"price"}},"transformation":{"fields":{"sku":"code","title":"name","price":"price"}}}', '[]'),
	('mapping', 'absent', 1, '2026-12-26 12:25:56.307875+00', 'command line (operator)', 'create', '{"entityType":"item","extraction":{"table":"absent","key":"id","cursor":"changed"},"normalization":{"fields":{"code":"id","name":"name","price":"price"}},"transformation":{"fields":{"sku":"code","title":"name","price":"price"}}}', '[]'),
	('job', 'done', 1, '2026-12-26 12:25:56.307875+00', 'command line (operator)', 'create', '{"source":"erp","target":"portal","mappings":["first"],"retry":{"max":1,"delays":[0.05]},"schedule":"30 2 1 6 *"}', '[]'),
	('job', 'calling', 1, '2026-12-26 12:25:56.307875+00', 'command line (operator)', 'create', '{"source":"erp","target":"portal","mappings":["rest"],"retry":{"max":1,"delays":[0.05]},"batchSize":4}', '[]'),
	('job', 'appending', 1, '2026-12-26 12:25:56.307875+00', 'command line (operator)', 'create', '{"source":"erp","target":"drop","mappings":["rows"],"retry":{"max":1,"delays":[0.05]},"batchSize":2}', '[]'),
	('job', 'hidden', 1, '2026-12-26 12:25:56.307875+00', 'command line (operator)', 'create', '{"source":"erp","target":"export","mappings":["few"],"retry":{"max":1,"delays":[0.05]}}', '[]'),
	('job', 'broken', 1, '2026-12-26 12:25:56.307875+00', 'command line (operator)', 'create', '{"source":"erp","target":"drop","mappings":["absent"],"retry":{"max":1,"delays":[0.05]}}', '[]'),
	('job', 'waiting', 1, '2026-12-26 12:25:56.307875+00', 'command line (operator)', 'create', '{"source":"erp","target":"portal","mappings":["first"],"retry":{"max":1,"delays":[0.05]}}', '[]'),
	('job', 'calling', 2, '2026-12-26 12:25:56.58093+00', 'command line (operator)', 'change', '{"source":"erp","target":"portal","mappings":["rest"],"retry":{"max":1,"delays":[0.05]},"batchSize":3}', '[{"path":"batchSize","before":4,"after":3}]'),
	('profile', 'erp', 2, '2026-12-26 12:26:13.184519+00', 'command line (operator)', 'change', '{"connector":"sql","url":"***"}', '[{"path":"url","before":"***","after":"***"}]'),
	('profile', 'portal', 2, '2026-12-26 12:26:13.184519+00', 'command line (operator)', 'change', '{"connector":"rest","baseUrl":"https://portal.example.com","auth":{"type":"bearer","token":"***"},"maxConcurrent":1}', '[{"path":"baseUrl","before":"http://127.0.0.1:38645","after":"https://portal.example.com"}]');
SELECT pg_catalog.setval('crossdock.audit_id_seq', 27, true);
SELECT pg_catalog.setval('crossdock.claims_id_seq', 6, true);
SELECT pg_catalog.setval('crossdock.dead_letters_id_seq', 4, true);
SELECT pg_catalog.setval('crossdock.jobs_id_seq', 7, true);
SELECT pg_catalog.setval('crossdock.lanes_id_seq', 5, true);
SELECT pg_catalog.setval('crossdock.mappings_id_seq', 5, true);
SELECT pg_catalog.setval('crossdock.notices_id_seq', 1, false);
SELECT pg_catalog.setval('crossdock.pages_id_seq', 12, true);
SELECT pg_catalog.setval('crossdock.profiles_id_seq', 6, true);
SELECT pg_catalog.setval('crossdock.runs_number_seq', 6, true);
SELECT pg_catalog.setval('crossdock.steps_id_seq', 5, true);
SELECT pg_catalog.setval('crossdock.users_id_seq', 1, true);
